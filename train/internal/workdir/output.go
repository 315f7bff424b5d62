package workdir

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"fullstep/data"
	"fullstep/internal/input"
)

// Output is where row-to-row work is written.
type Output struct {
	Out   string `free:"" placeholder:"FILE" help:"Where to write the rows; standard output without it. With it, an interrupted run resumes."`
	Shard Shard  `free:"" placeholder:"I/N" help:"Do only the I-th of N equal stretches of the work, counted from 0. Joined in order, their files have all the rows."`

	// Work is a folder that keeps the manifest after the work is done, so that a recipe can tell finished
	// work. Without it, FILE.partial holds the manifest and the pieces until they are joined.
	Work string `kong:"-"`
}

// Check refuses a folder or another format's name as the file to write, and a shard that is none.
func (o Output) Check() error {
	if info, err := os.Stat(o.Out); err == nil && info.IsDir() {
		return input.Errorf("%s is a folder; name a file for the rows", o.Out)
	}
	return cmp.Or(CheckRowsName(o.Out), o.Shard.Validate())
}

// writes lists what a job writes in Dir.
func (o Output) writes() []string {
	if o.Work != "" && filepath.Dir(o.Out) == filepath.Clean(o.Work) {
		return []string{piecesDir, journalsDir, filepath.Base(o.Out)}
	}
	return []string{piecesDir, journalsDir}
}

// Dir is the folder for unfinished work. It is "" where nothing can be resumed: for standard output, a pipe or a device.
func (o Output) Dir() string {
	if o.Work != "" || o.Out == "" {
		return o.Work
	}
	if info, err := os.Stat(o.Out); err == nil && !info.Mode().IsRegular() {
		return ""
	}
	return o.Out + ".partial"
}

// Write writes rows that cost nothing to make again.
func (o Output) Write(ctx context.Context, manifest Manifest, rows []data.Row, stdout io.Writer) error {
	job := Job[data.Row]{Manifest: manifest, Records: rows, Do: func(_ context.Context, piece Piece[data.Row]) ([]data.Row, error) { return piece.Records, nil }}
	return job.Stream(ctx, o, stdout, nil)
}

// Shard is "I/N", or "" for all the work.
type Shard string

func (s Shard) parse() (index, count int) {
	before, after, _ := strings.Cut(cmp.Or(string(s), "0/1"), "/")
	index, errIndex := strconv.Atoi(before)
	count, errCount := strconv.Atoi(after)
	if errIndex != nil || errCount != nil {
		return 0, 0
	}
	return index, count
}

// Validate is called by the flags' parser.
func (s Shard) Validate() error {
	if index, count := s.parse(); index < 0 || index >= count {
		return input.Errorf("%q is no shard; write I/N with I from 0 to N-1, such as 0/4", s)
	}
	return nil
}

// Of gives the shard's stretch of so many records.
func (s Shard) Of(records int) (from, to int) {
	index, count := s.parse()
	return index * records / count, (index + 1) * records / count
}
