package disk

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"fullstep/internal/input"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func names(t *testing.T, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestAKilledWriterLeavesTheOldFolderAndNoLock(t *testing.T) {
	const variable = "DISK_TEST_WRITER"
	if dir := os.Getenv(variable); dir != "" {
		unlock, err := Lock(dir)
		require.NoError(t, err)
		defer unlock()
		require.NoError(t, WriteDir(filepath.Join(dir, "final"), func(tmp string) error {
			put(t, filepath.Join(tmp, "weights"), "new")
			fmt.Println("halfway")
			_, err := io.ReadAll(os.Stdin)
			return err
		}))
		return
	}
	dir := t.TempDir()
	weights := put(t, filepath.Join(dir, "final", "weights"), "old")
	writer := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	writer.Env = append(os.Environ(), variable+"="+dir)
	_, err := writer.StdinPipe()
	require.NoError(t, err)
	output, err := writer.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, writer.Start())
	line, _ := bufio.NewReader(output).ReadString('\n')
	require.Equal(t, "halfway\n", line)

	_, err = Lock(dir)
	assert.ErrorContains(t, err, "in use by another run")
	assert.True(t, input.IsBad(err))
	tidy(dir)
	assert.Len(t, names(t, dir), 3, "a live writer's temporary is left alone")

	require.NoError(t, writer.Process.Kill())
	require.Error(t, writer.Wait())
	assert.Equal(t, "old", contents(t, weights))
	unlock, err := Lock(dir)
	require.NoError(t, err)
	unlock()
	assert.Equal(t, []string{".lock", "final"}, names(t, dir))
}

func TestWriteDirReplacesEverythingOrNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "final")
	write := func(name string, outcome error) error {
		return WriteDir(path+"/", func(tmp string) error { put(t, filepath.Join(tmp, name), ""); return outcome })
	}
	require.NoError(t, write("first", nil))
	require.ErrorIs(t, write("second", errors.ErrUnsupported), errors.ErrUnsupported)
	assert.Equal(t, []string{"first"}, names(t, path))
	require.NoError(t, write("third", nil))
	assert.Equal(t, []string{"third"}, names(t, path))
	assert.Equal(t, []string{"final"}, names(t, dir))
}

func TestReplacingInStepsRecoversFromAnInterruption(t *testing.T) {
	dir := t.TempDir()
	put(t, filepath.Join(dir, ".final"+previousMark, "old"), "")
	tidy(dir)
	assert.Equal(t, []string{"old"}, names(t, filepath.Join(dir, "final")))

	put(t, filepath.Join(dir, "next", "new"), "")
	require.NoError(t, exchangeInSteps(filepath.Join(dir, "next"), filepath.Join(dir, "final")))
	assert.Equal(t, []string{"new"}, names(t, filepath.Join(dir, "final")))
}

func TestWriteFileKeepsLinksAndModes(t *testing.T) {
	dir := t.TempDir()
	target, link := put(t, filepath.Join(dir, "target"), "old"), filepath.Join(dir, "link")
	require.NoError(t, errors.Join(os.Chmod(target, 0o600), os.Symlink(target, link)))
	require.NoError(t, WriteJSON(link, "<new>"))
	assert.Equal(t, "\"<new>\"\n", contents(t, target))
	info, err := os.Stat(target)
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode())
	assert.ErrorContains(t, WriteJSON(dir, 1), "is a folder")
	assert.True(t, input.IsBad(WriteJSON(dir, 1)))
	assert.ErrorContains(t, WriteJSON(filepath.Join(target, "below"), 1), "cannot write")
	assert.True(t, input.IsBad(WriteJSON(filepath.Join(target, "below"), 1)))
}

func TestWriteFileWritesThroughAPipe(t *testing.T) {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, WriteJSON(fmt.Sprint("/dev/fd/", writer.Fd()), 7))
	require.NoError(t, writer.Close())
	text, err := io.ReadAll(reader)
	require.NoError(t, errors.Join(err, reader.Close()))
	assert.Equal(t, "7\n", string(text))
}

func TestReadJSONNamesThePlace(t *testing.T) {
	var state struct {
		Step int `json:"step"`
	}
	path := filepath.Join(t.TempDir(), "state.json")
	assert.ErrorIs(t, ReadJSON(path, &state), fs.ErrNotExist)
	assert.ErrorContains(t, ReadJSON(put(t, path, "{\n\"step\": \"7\"}"), &state), `state.json:2: "step" holds a JSON string`)
	assert.True(t, input.IsBad(ReadJSON(put(t, path, "{\n\"step\": \"7\"}"), &state)))
	assert.ErrorContains(t, ReadJSON(put(t, path, "{\n\n,"), &state), "state.json:3: not valid JSON")
	assert.True(t, input.IsBad(ReadJSON(put(t, path, "{\n\n,"), &state)))
	assert.NoError(t, ReadJSON(put(t, path, "\uFEFF{}"), &state))
	assert.ErrorContains(t, ReadJSON(put(t, path, "{\n\"caf\xe9\": 1}"), &state), "state.json:2: the text is not valid UTF-8")
}
func put(t *testing.T, path, text string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
	return path
}

func contents(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}
