package workdir

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/internal/stored"
)

const piecesDir = "pieces"

// Job is work that falls into pieces, each of which depends on nothing but its own records.
type Job[T any] struct {
	Manifest  Manifest
	Records   []T
	PieceSize int // records between saves; 0 for all of them

	// The progress bar counts Units of Unit to a record, and Do reports them. A job without a Unit is
	// taken to cost nothing: every rank does all of it, as one piece.
	Unit  string
	Units int

	Do func(Piece[T]) ([]data.Row, error)

	// Arrange, if not nil, puts all the pieces' rows in their final order.
	Arrange func(records []T, rows []data.Row) ([]data.Row, error)
}

// Piece is a stretch of a job's records.
type Piece[T any] struct {
	From, To int
	Records  []T
	Bar      *progress.Bar

	// StateFile is where the piece may keep its unfinished state, or "" if it cannot be resumed.
	StateFile string
}

// Run does the pieces that are not on disk yet, writes all the rows, and returns them.
func (j Job[T]) Run(out Output, stdout io.Writer) ([]data.Row, error) {
	if err := out.Check(); err != nil {
		return nil, err
	}
	dir := out.Dir()
	from, to := out.Shard.Of(len(j.Records))
	perRank := (to - from + ranks.Count() - 1) / ranks.Count()
	j.PieceSize = max(1, min(cmp.Or(j.PieceSize, perRank), perRank))
	if dir != "" {
		j.Manifest.Fixed["shard"] = string(out.Shard)
		j.Manifest.PieceSize = j.PieceSize
		writes := []string{piecesDir}
		if out.Work != "" && filepath.Dir(out.Out) == filepath.Clean(dir) {
			writes = append(writes, filepath.Base(out.Out))
		}
		found, release, err := Claim(dir, j.Manifest, writes...)
		if err != nil {
			return nil, err
		}
		defer release()
		if out.Work != "" && disk.Exists(out.Out) {
			return data.ReadRows(out.Out, 0)
		}
		if found.PieceSize < to-from { // a lone piece was never saved
			j.PieceSize = cmp.Or(found.PieceSize, j.PieceSize)
		}
	}

	if out.Out == "" && j.Arrange == nil && ranks.Count() == 1 {
		return j.doAll(dir, from, to, stdout)
	}
	rows, err := j.doAll(dir, from, to, nil)
	if err != nil {
		return nil, err
	}
	if j.Arrange != nil && len(rows) > 0 {
		if rows, err = j.Arrange(j.Records[from:to], rows); err != nil {
			return nil, err
		}
	}
	if out.Out == "" {
		return rows, data.WriteRows(stdout, rows)
	}
	if err := WriteRows(out.Out, rows); err != nil || dir == "" {
		return rows, err
	}
	return rows, ranks.OnRankZero(func() error {
		if err := os.RemoveAll(filepath.Join(dir, piecesDir)); err != nil || out.Work != "" {
			return err
		}
		return disown(dir)
	})
}

// disown removes our record of a folder, and the folder too unless it holds something of the user's.
func disown(dir string) error {
	err := errors.Join(os.Remove(filepath.Join(dir, stored.Manifest)), os.RemoveAll(filepath.Join(dir, disk.LockFile)))
	_ = os.Remove(dir) // which fails if it is not empty
	return err
}

// doAll gives the ranks a piece each in turn, and every rank all the rows. Stream, if not nil, gets
// this rank's rows as they come.
func (j Job[T]) doAll(dir string, from, to int, stream io.Writer) ([]data.Row, error) {
	if j.Unit == "" {
		rows, err := j.Do(Piece[T]{From: from, To: to, Records: j.Records[from:to]})
		if err != nil || stream == nil {
			return rows, err
		}
		return rows, data.WriteRows(stream, rows)
	}
	stride := ranks.Count() * j.PieceSize
	var own []Piece[T]
	records := 0
	for start := from + ranks.Index()*j.PieceSize; start < to; start += stride {
		end := min(start+j.PieceSize, to)
		own = append(own, Piece[T]{From: start, To: end, Records: j.Records[start:end]})
		records += end - start
	}
	label := j.Manifest.Fixed["verb"]
	if ranks.Count() > 1 {
		label += fmt.Sprintf(" (rank 0 of %d)", ranks.Count())
	}
	bar := progress.Start(label, j.Unit, records*j.Units)
	defer bar.Done()

	turns := make([][]data.Row, (to-from+stride-1)/stride)
	doOwn := func() (err error) {
		for turn, piece := range own {
			piece.Bar = bar
			if turns[turn], err = j.doPiece(dir, piece, len(piece.Records) < to-from); err != nil {
				return err
			}
			if stream == nil {
				continue
			}
			if err := data.WriteRows(stream, turns[turn]); err != nil {
				return err
			}
		}
		return nil
	}
	if err := ranks.Barrier(ranks.Locally(doOwn)); err != nil {
		return nil, err
	}
	var rows []data.Row
	for _, ownRows := range turns { // a turn at a time, which bounds a message's size
		byRank, err := ranks.Gather(func() ([]data.Row, error) { return ownRows, nil })
		if err != nil {
			return nil, err
		}
		rows = append(rows, slices.Concat(byRank...)...)
	}
	return rows, nil
}

func (j Job[T]) doPiece(dir string, piece Piece[T], worthSaving bool) ([]data.Row, error) {
	if dir == "" {
		return j.Do(piece)
	}
	piece.StateFile = filepath.Join(dir, piecesDir, fmt.Sprintf("%d-unfinished.json", piece.From))
	if !worthSaving {
		return j.Do(piece)
	}
	path := filepath.Join(dir, piecesDir, fmt.Sprintf("%d-%d.jsonl", piece.From, piece.To))
	if disk.Exists(path) {
		piece.Bar.Skip(len(piece.Records) * j.Units)
		return data.ReadRows(path, 0)
	}
	rows, err := j.Do(piece)
	if err != nil {
		return nil, err
	}
	return rows, WriteRows(path, rows)
}
