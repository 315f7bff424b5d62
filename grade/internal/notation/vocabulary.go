package notation

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// synonyms reads groups separated by semicolons, and maps each word to the first of its group.
func synonyms(groups string) map[string]string {
	standard := map[string]string{}
	for group := range strings.SplitSeq(groups, ";") {
		words := strings.Fields(group)
		for _, word := range words {
			standard[word] = words[0]
		}
	}
	return standard
}

// plainForms spells out the characters that have an ASCII or LaTeX equivalent.
var plainForms = strings.NewReplacer(
	"−", "-", "–", "-", "×", "*", "·", "*", "⋅", "*", "÷", "/", "⁄", "/", "**", "^", "⁻¹", "^{-1}", "²", "^2", "³", "^3",
	"π", `\pi `, "∞", `\infty `, "√", `\sqrt `, "∛", `\sqrt[3]`, "∅", `\emptyset `, "ℝ", `\mathbb{R}`,
	"α", `\alpha `, "β", `\beta `, "γ", `\gamma `, "θ", `\theta `, "λ", `\lambda `, "ω", `\omega `,
	"½", `\frac12`, "⅓", `\frac13`, "⅔", `\frac23`, "¼", `\frac14`, "¾", `\frac34`,
	"<=", "≤", ">=", "≥", "!=", "≠", "⩽", "≤", "⩾", "≥", "+/-", "±", `\not=`, "≠", "==", "=",
	"^{\\circ}", "°", "^\\circ", "°", "º", "°", `^{\prime}`, "'", `^\prime`, "'", "，", ",", "（", "(", "）", ")", "：", ":", "％", "%", "。", ".",
	"\u00a0", " ", "\u202f", " ", "\u2009", " ",
)

var (
	// signs are the commands that stand for one mark.
	signs = synonyms(`* cdot times ast; / div; ± pm; ∓ mp; ≤ le leq leqslant; ≥ ge geq geqslant; < lt; > gt; ≠ ne neq;
		≈ approx; ∈ in; ∪ cup; ∖ setminus backslash; | mid vert lvert rvert; ° degree circ; : colon; ⟨ langle; ⟩ rangle;
		⌊ lfloor; ⌋ rfloor; ⌈ lceil; ⌉ rceil; \{ lbrace; \} rbrace; [ lbrack; ] rbrack`)
	// commands are those with several spellings.
	commands = synonyms(`frac dfrac tfrac cfrac; binom dbinom tbinom; emptyset varnothing; infty infinity inf oo;
		phi varphi; epsilon varepsilon; theta vartheta; ln; arcsin asin; arccos acos; arctan atan`)
	// layout commands change only how an answer looks.
	layout = wordSet(`left right big Big bigg Bigg bigl bigr Bigl Bigr biggl biggr displaystyle textstyle quad qquad
		boxed fbox mathbf boldsymbol bm mathit mathsf rm bf it vec overrightarrow angle triangle underline limits euro pounds textdollar`)
	prose     = wordSet(`text textbf textit textrm textnormal textsf texttt mbox mathrm operatorname emph`)
	functions = wordSet(`sin cos tan cot sec csc arcsin arccos arctan sinh cosh tanh ln log lg exp abs`)
	greek     = wordSet(`alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega
		Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega hbar ell infty`)

	// units are those that can contradict each other. Any other noun after a number is ignored.
	units = synonyms(`mm millimeter millimetre; cm centimeter centimetre; m meter metre; km kilometer kilometre;
		in inch inches; ft foot feet; yd yard; mi mile; mg milligram; g gram; kg kilogram; lb lbs pound; oz ounce; ton;
		ml milliliter millilitre; l liter litre; gal gallon; s second; min minute; h hr hrs hour; day; week; month; year;
		dollar usd; cent; euro; ° degree deg; rad radian; % percent pct percentage; am; pm; mph; hz hertz; ev; kj; kw;
		mm 毫米; cm 厘米; m 米; km 千米 公里; g 克; kg 千克 公斤; s 秒; min 分钟; h 小时; day 天; ° 度`)
	scales = map[string]string{"dozen": "12", "hundred": "1e2", "thousand": "1e3", "million": "1e6", "billion": "1e9", "trillion": "1e12", "万": "1e4", "亿": "1e8"}
	// qualifiers change the amount that they follow, so they cannot be dropped as a noun is.
	qualifiers = wordSet(`not or squared cubed factorial plus minus half halves third thirds fourths fifths tenths hundredths
		sixths sevenths eighths ninths thousandths root pi negative least most maybe perhaps possibly wrong incorrect hundred thousand million billion`)

	smallNumbers = strings.Fields(`zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen`)
	tens         = strings.Fields(`twenty thirty forty fifty sixty seventy eighty ninety`)
)

// changesAmount reports whether a word after a number is more than a noun.
func changesAmount(word string) bool {
	if units[word] != "" {
		return false
	}
	return qualifiers[word] || slices.Contains(smallNumbers, word) || slices.Contains(tens, word) || strings.ContainsAny(word, "不或非半十百千万亿负多余几以至之的又")
}

var (
	numberInWords = regexp.MustCompile(`(?i)^(\\text\{ ?)?(negative |minus )?(?:(` + strings.Join(tens, "|") + `)(?:[- ](` + strings.Join(smallNumbers[1:10], "|") +
		`))?|(` + strings.Join(smallNumbers, "|") + `))($|[ .}])`)
	unitInBrackets = regexp.MustCompile(`^(.*\d) \((\pL[\pL ./]+)\)$`)
)

// spellOut rewrites two things that data sets have and LaTeX does not: a first number under a hundred in words, and a unit in brackets.
func spellOut(text string) string {
	if match := unitInBrackets.FindStringSubmatch(text); match != nil && (IsWord(strings.Fields(match[2])[0]) || unitName(match[2]) != "") {
		text = match[1] + `\text{ ` + match[2] + `}`
	}
	match := numberInWords.FindStringSubmatch(text)
	if match == nil {
		return text
	}
	value := max(0, slices.Index(smallNumbers, strings.ToLower(match[4]+match[5])))
	if match[3] != "" {
		value += 20 + 10*slices.Index(tens, strings.ToLower(match[3]))
	}
	if match[2] != "" {
		value = -value
	}
	return fmt.Sprint(match[1], value, match[6], text[len(match[0]):])
}

// unitName gives a unit's standard name, or "" for any other word.
func unitName(word string) string {
	word = strings.ToLower(word)
	if name, ok := units[word]; ok || len(word) < 4 {
		return name
	}
	return units[strings.TrimSuffix(word, "s")]
}

// IsWord guesses whether a run of letters is English rather than a product such as abc or mgh.
func IsWord(letters string) bool {
	if len(letters) < 3 || strings.ToUpper(letters) == letters || !strings.ContainsAny(letters, "aeiouyAEIOUY") {
		return false
	}
	for i := 1; i < len(letters); i++ {
		if letters[i] <= letters[i-1] || letters[i-1] < 'a' {
			return true
		}
	}
	return letters == "for" || letters == "not" || len(letters) > 3 && !strings.Contains("abcdefg wxyz", letters)
}
