package workdir

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/journal"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/model"
)

const (
	piecesDir   = "pieces"
	journalsDir = "sample-journals"
)

// doAll gives visit the rows of every piece, on every rank.
func (r jobRun[T]) doAll(ctx context.Context, visit visitor) error {
	do := r.doShared
	if r.Unit == "" {
		do = r.doAlone
	}
	if err := do(ctx, visit); err != nil || r.Accept == nil {
		return err
	}
	return r.Accept()
}

func (r jobRun[T]) piece(from, size int) Piece[T] {
	to := min(from+size, r.to)
	return Piece[T]{From: from, To: to, Records: r.Records[from:to]}
}

func (r jobRun[T]) doAlone(ctx context.Context, visit visitor) error {
	const size = 2048
	for from := r.from; from < r.to; from += size {
		rows, err := r.Do(ctx, r.piece(from, size))
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		if err := visit(rows); err != nil {
			return err
		}
	}
	return nil
}

// doShared gives the ranks a piece each in turn.
func (r jobRun[T]) doShared(ctx context.Context, visit visitor) error {
	rankCount := ranks.Count()
	stride := rankCount * r.PieceSize
	var own []Piece[T]
	records := 0
	for from := r.from + ranks.Index()*r.PieceSize; from < r.to; from += stride {
		piece := r.piece(from, r.PieceSize)
		own = append(own, piece)
		records += len(piece.Records)
	}

	label := r.Manifest.Fixed["verb"]
	if rankCount > 1 {
		label += fmt.Sprintf(" (rank 0 of %d)", rankCount)
	}
	bar := progress.Start(label, r.Unit, records*r.Units)
	defer bar.Done()

	turns := make([][]data.Row, (r.to-r.from+stride-1)/stride)
	doOwn := func() error {
		for turn, piece := range own {
			if err := context.Cause(ctx); err != nil {
				return err
			}
			piece.Bar = bar
			rows, err := r.doPiece(ctx, piece)
			if err != nil {
				return err
			}
			if rankCount > 1 {
				turns[turn] = rows
			} else if err := visit(rows); err != nil {
				return err
			}
		}
		return nil
	}
	if err := ranks.Barrier(ranks.Locally(doOwn)); err != nil || rankCount == 1 {
		return err
	}

	for _, ownRows := range turns { // a turn at a time, which bounds a message's size
		byRank, err := ranks.Gather(func() ([]data.Row, error) { return ownRows, nil })
		if err != nil {
			return err
		}
		if err := visit(slices.Concat(byRank...)); err != nil {
			return err
		}
	}
	return nil
}

func (r jobRun[T]) doPiece(ctx context.Context, piece Piece[T]) ([]data.Row, error) {
	if r.dir == "" {
		return r.Do(ctx, piece)
	}
	piece.StateFile = filepath.Join(r.dir, piecesDir, fmt.Sprintf("%d-unfinished.json", piece.From))
	if len(piece.Records) == r.to-r.from { // it is the result, and not worth saving twice
		return r.doWithJournal(ctx, piece)
	}

	path := filepath.Join(r.dir, piecesDir, fmt.Sprintf("%d-%d.jsonl", piece.From, piece.To))
	if err := r.moveIfDamaged(path, len(piece.Records)); err != nil {
		return nil, err
	}
	if disk.Exists(path) {
		piece.Bar.Skip(len(piece.Records) * r.Units)
		return data.ReadRows(path, 0)
	}
	rows, err := r.doWithJournal(ctx, piece)
	if err != nil {
		return nil, err
	}
	if err := WriteRows(path, rows); err != nil {
		return nil, err
	}
	if err := disk.Seal(path, ""); err != nil {
		return nil, err
	}
	return rows, os.RemoveAll(r.journalPath(piece))
}

// doWithJournal calls Do with a journal, which saves each sample as it ends and replays those of an interrupted run.
func (r jobRun[T]) doWithJournal(ctx context.Context, piece Piece[T]) (rows []data.Row, err error) {
	err = journal.Keep[model.Completion](ctx, r.journalPath(piece), piece.Bar.SkipDone, func(ctx context.Context) (err error) {
		rows, err = r.Do(ctx, piece)
		return err
	})
	return rows, err
}

func (r jobRun[T]) journalPath(piece Piece[T]) string {
	return filepath.Join(r.dir, journalsDir, fmt.Sprintf("%d.jsonl", piece.From))
}
