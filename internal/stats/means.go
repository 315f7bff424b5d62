package stats

// Means accumulates the means of several named figures, over a known number of samples.
type Means struct {
	ByName  map[string]float64
	samples float64
}

// NewMeans starts the means over so many samples.
func NewMeans(samples int) *Means { return &Means{map[string]float64{}, float64(samples)} }

// Add counts one sample's value.
func (m *Means) Add(name string, value float64) { m.ByName[name] += value / m.samples }

// AddIf counts one sample towards a share.
func (m *Means) AddIf(name string, yes bool) {
	if yes {
		m.Add(name, 1)
	} else {
		m.Add(name, 0)
	}
}
