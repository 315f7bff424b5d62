package workdir_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/train/internal/workdir"
)

const fiveSquares = `{"n":0}
{"n":1}
{"n":4}
{"n":9}
{"n":16}
`

// squaring squares 0 to 4 in pieces. It fails at the record failAt, and lists those that it has done.
func squaring(pieceSize, failAt int, done *[]int) workdir.Job[int] {
	do := func(_ context.Context, piece workdir.Piece[int]) (rows []data.Row, _ error) {
		for _, n := range piece.Records {
			if n == failAt {
				return nil, io.ErrUnexpectedEOF
			}
			*done = append(*done, n)
			rows = append(rows, data.NewRow().With("n", n*n))
		}
		return rows, nil
	}
	return workdir.Job[int]{Manifest: manifestOf("1"), Records: []int{0, 1, 2, 3, 4}, PieceSize: pieceSize, Unit: "numbers", Units: 1, Do: do}
}

const never = -1

func contents(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestAnInterruptedJobResumesAfterItsLastWholePiece(t *testing.T) {
	out := workdir.Output{Out: filepath.Join(t.TempDir(), "rows.jsonl")}
	_, err := squaring(2, 3, new([]int)).Run(t.Context(), out, nil)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.NoFileExists(t, out.Out)

	var done []int
	reseeded := squaring(2, never, &done)
	reseeded.Manifest = manifestOf("2")
	_, err = reseeded.Run(t.Context(), out, nil)
	assert.ErrorContains(t, err, "--seed was")

	_, err = squaring(3, never, &done).Run(t.Context(), out, nil) // the folder's size of piece outranks this one
	require.NoError(t, err)
	assert.Equal(t, []int{2, 3, 4}, done)
	assert.Equal(t, fiveSquares, contents(t, out.Out))
	assert.NoDirExists(t, out.Out+".partial")
}

func TestAWorkFolderRemembersThatItsJobIsDone(t *testing.T) {
	dir := t.TempDir()
	out := workdir.Output{Out: filepath.Join(dir, "rows.jsonl"), Work: dir}
	var done []int
	for range 2 {
		rows, err := squaring(2, never, &done).Run(t.Context(), out, nil)
		require.NoError(t, err)
		assert.Len(t, rows, 5)
	}
	assert.Len(t, done, 5)
	assert.NoDirExists(t, filepath.Join(dir, "pieces"))
}

func TestShardsJoinedInOrderHaveAllTheRows(t *testing.T) {
	for count := 1; count <= 7; count++ {
		var stdout strings.Builder
		for index := range count {
			shard := workdir.Shard(fmt.Sprintf("%d/%d", index, count))
			_, err := squaring(2, never, new([]int)).Run(t.Context(), workdir.Output{Shard: shard}, &stdout)
			require.NoError(t, err)
		}
		assert.Equal(t, fiveSquares, stdout.String(), "%d shards", count)
	}
}

func TestRowsAreArrangedBeforeAnyIsWritten(t *testing.T) {
	job := squaring(2, never, new([]int))
	job.Arrange = func(_ []int, rows []data.Row) ([]data.Row, error) { return []data.Row{rows[4], rows[0]}, nil }
	var stdout strings.Builder
	_, err := job.Run(t.Context(), workdir.Output{}, &stdout)
	require.NoError(t, err)
	assert.Equal(t, "{\"n\":16}\n{\"n\":0}\n", stdout.String())

	_, err = job.Run(t.Context(), workdir.Output{Out: t.TempDir()}, nil)
	assert.ErrorContains(t, err, "is a folder")
}

func TestAJobRefusesWhatIsNoShard(t *testing.T) {
	for _, shard := range []workdir.Shard{"half", "0/0", "2/2", "-1/2"} {
		_, err := squaring(2, never, new([]int)).Run(t.Context(), workdir.Output{Shard: shard}, io.Discard)
		assert.ErrorContains(t, err, "is no shard")
	}
}

func TestRowsThatWereCutShortAreMadeAgain(t *testing.T) {
	for _, sealed := range []bool{true, false} { // as release 5e8d889 left them
		dir := t.TempDir()
		out := workdir.Output{Out: filepath.Join(dir, "rows.jsonl"), Work: dir}
		cut := func(path string) {
			require.NoError(t, os.WriteFile(path, []byte(`{"n":0}`+"\n"), 0o644))
			if !sealed {
				require.NoError(t, os.Remove(filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".checksum")))
			}
		}
		_, err := squaring(2, 4, new([]int)).Run(t.Context(), out, nil)
		require.Error(t, err)

		cut(filepath.Join(dir, "pieces", "0-2.jsonl"))
		var done []int
		_, err = squaring(2, never, &done).Run(t.Context(), out, nil)
		require.NoError(t, err)
		assert.Equal(t, []int{0, 1, 4}, done)

		cut(out.Out)
		_, err = squaring(2, never, &done).Run(t.Context(), out, nil)
		require.NoError(t, err)
		assert.Equal(t, fiveSquares, contents(t, out.Out))
		assert.FileExists(t, out.Out+".damaged")
	}
}
