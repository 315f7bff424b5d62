package workdir

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/internal/stored"
)

// Job is work that falls into pieces, each of which depends on nothing but its own records.
type Job[T any] struct {
	Manifest  Manifest
	Records   []T
	PieceSize int // records between saves; 0 for all of them

	// The progress bar counts Units of Unit to a record, and Do reports them. A job without a Unit is
	// taken to cost nothing: every rank does all of it, even if it is finished, and no piece is saved.
	Unit  string
	Units int

	// Do gives at least a row for each record, unless the job costs nothing.
	Do func(context.Context, Piece[T]) ([]data.Row, error)
	// Arrange, if not nil, puts all the pieces' rows in their final order. They are then held in memory.
	Arrange func(records []T, rows []data.Row) ([]data.Row, error)
	// Accept, if not nil, may refuse the result after the last piece.
	Accept func() error
}

// Piece is a stretch of a job's records.
type Piece[T any] struct {
	From, To int
	Records  []T
	Bar      *progress.Bar
	// StateFile is where the piece may keep its unfinished state, or "" if it cannot be resumed.
	StateFile string
}

// visitor takes a job's rows in order, some at a time.
type visitor = func([]data.Row) error

func discard([]data.Row) error { return nil }

func collectInto(all *[]data.Row) visitor {
	return func(rows []data.Row) error {
		*all = append(*all, rows...)
		return nil
	}
}

// Run is Stream, and returns all the rows.
func (j Job[T]) Run(ctx context.Context, out Output, stdout io.Writer) (rows []data.Row, err error) {
	err = j.Stream(ctx, out, stdout, collectInto(&rows))
	return rows, err
}

// Stream does the pieces that are not on disk yet, and writes all the rows. Visit, which may be nil, sees them
// too. A single rank holds only a piece of them at a time.
func (j Job[T]) Stream(ctx context.Context, out Output, stdout io.Writer, visit func([]data.Row) error) error {
	if err := out.Check(); err != nil {
		return err
	}
	if visit == nil {
		visit = discard
	}
	r := jobRun[T]{Job: j, out: out, dir: out.Dir()}
	r.from, r.to = out.Shard.Of(len(j.Records))
	perRank := (r.to - r.from + ranks.Count() - 1) / ranks.Count()
	r.PieceSize = max(1, min(cmp.Or(j.PieceSize, perRank), perRank))
	if r.dir == "" {
		return r.write(ctx, stdout, visit)
	}

	r.Manifest.Fixed["shard"] = string(out.Shard)
	r.Manifest.PieceSize = r.PieceSize
	if r.alreadyWrote() {
		progress.Printf("%s: already finished in %s; remove that to do it again", r.Manifest.Fixed["verb"], out.Out)
		return replay(out.Out, visit)
	}
	found, release, err := Claim(ctx, r.dir, r.Manifest, out.writes()...)
	if err != nil {
		return err
	}
	defer release()
	if found.PieceSize < r.to-r.from { // a lone piece was never saved
		r.PieceSize = cmp.Or(found.PieceSize, r.PieceSize)
	}
	return r.finish(ctx, visit)
}

// jobRun is a job with its place and its share of the records.
type jobRun[T any] struct {
	Job[T]
	out      Output
	dir      string // may be ""
	from, to int
}

// origin is sealed with a file of the user's that the same command need not write again. It is "" if
// that must: it is quick, or depends on what no manifest can see.
func (r jobRun[T]) origin() string {
	if r.out.Work != "" || r.Unit == "" || r.Manifest.external {
		return ""
	}
	return r.Manifest.digest()
}

func (r jobRun[T]) alreadyWrote() bool {
	if r.origin() == "" {
		return false
	}
	sealed, err := disk.CheckSeal(r.out.Out)
	return err == nil && sealed == r.origin()
}

// finish completes the work in a folder that has been claimed.
func (r jobRun[T]) finish(ctx context.Context, visit visitor) error {
	inRun := r.out.Work != ""
	if inRun {
		if err := ranks.OnRankZero(func() error { return r.moveIfDamaged(r.out.Out, r.to-r.from) }); err != nil {
			return err
		}
	}
	if inRun && disk.Exists(r.out.Out) {
		if r.Unit == "" { // for what Do counts
			if err := r.doAll(ctx, discard); err != nil {
				return err
			}
		}
		return replay(r.out.Out, visit)
	}

	if err := r.write(ctx, nil, visit); err != nil {
		return err
	}
	return ranks.OnRankZero(func() error {
		if inRun || r.origin() != "" {
			if err := disk.Seal(r.out.Out, r.origin()); err != nil {
				return err
			}
		}
		if err := os.RemoveAll(filepath.Join(r.dir, journalsDir)); err != nil {
			return err
		}
		if inRun {
			return os.RemoveAll(filepath.Join(r.dir, piecesDir))
		}
		return Disown(r.dir, piecesDir)
	})
}

// moveIfDamaged also counts the rows, since release 5e8d889 kept no checksum.
func (r jobRun[T]) moveIfDamaged(path string, records int) error {
	intact, err := disk.Intact(path)
	if !intact || r.Unit == "" || r.Arrange != nil && path == r.out.Out {
		return err
	}
	rows := 0
	err = data.Mapping(nil).EachRow(path, records, func(data.Row) error {
		rows++
		return nil
	})
	if err == nil && rows < records {
		err = fmt.Errorf("it has %d rows, of at least %d", rows, records)
	}
	if err != nil {
		return disk.MoveDamaged(path, err)
	}
	return nil
}

func replay(path string, visit visitor) error {
	if info, err := os.Stat(path); err == nil && info.Size() == 0 { // a shard without records
		return nil
	}
	return data.EachRow(path, func(row data.Row) error { return visit([]data.Row{row}) })
}

// write does the work, and writes its rows to the output file, or without one to stdout.
func (r jobRun[T]) write(ctx context.Context, stdout io.Writer, visit visitor) error {
	produce := func(w io.Writer) error {
		return r.doAll(ctx, func(rows []data.Row) error { return cmp.Or(visit(rows), data.WriteRows(w, rows)) })
	}
	if r.Arrange != nil || ranks.Count() > 1 {
		var rows []data.Row
		err := r.doAll(ctx, collectInto(&rows))
		if err == nil && r.Arrange != nil && len(rows) > 0 {
			rows, err = r.Arrange(r.Records[r.from:r.to], rows)
		}
		if err != nil {
			return err
		}
		if err := visit(rows); err != nil {
			return err
		}
		produce = func(w io.Writer) error { return data.WriteRows(w, rows) }
	}
	if r.out.Out == "" {
		return produce(stdout)
	}
	return WriteLines(r.out.Out, produce)
}

// Disown removes the named entries of a folder and our record of it, and the folder too unless it holds
// something of the user's.
func Disown(dir string, names ...string) error {
	for _, name := range append(names, verdictsFile, stored.Manifest, disk.LockFile) {
		if err := disk.RemoveSealed(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	_ = os.Remove(dir) // which fails if it is not empty
	return nil
}
