package hub

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestADataSetsSplitIsFetchedOnceAndStaysInTheCache(t *testing.T) {
	home := newHub(t).home
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if shard, _ := strings.CutPrefix(r.URL.EscapedPath(), "/api/datasets/owner/sums/parquet"); shard != "" {
			_, _ = w.Write([]byte("PAR1" + shard))
		} else {
			_, _ = w.Write([]byte(`{"main": {"train": ["a", "b"], "test": ["c"]}, "../../..": {"test": ["d"]}, "big": {"all": ["x/partial-all/0.parquet"]}}`))
		}
	}))
	defer server.Close()
	t.Setenv("HF_ENDPOINT", server.URL)

	dir, err := ResolveDataSet(t.Context(), "owner/sums:train")
	require.NoError(t, err)
	second, err := os.ReadFile(filepath.Join(dir, "00001.parquet"))
	require.NoError(t, err)
	assert.Equal(t, "PAR1/main/train/1.parquet", string(second))
	odd, err := ResolveDataSet(t.Context(), "owner/sums:../../..")
	require.NoError(t, err)
	assert.Equal(t, filepath.Dir(dir), filepath.Dir(odd))
	assert.True(t, strings.HasPrefix(dir, home))

	t.Setenv("HF_HUB_OFFLINE", "1")
	again, err := ResolveDataSet(t.Context(), "owner/sums:main:train")
	require.NoError(t, err)
	assert.Equal(t, dir, again)
	for value, wanted := range map[string]string{"owner/sums:test": "2 splits that fit; name one of", "owner/sums:main:test": "HF_HUB_OFFLINE", "owner/sums:big": "only the start"} {
		_, err = ResolveDataSet(t.Context(), value)
		assert.ErrorContains(t, err, wanted)
	}
	for value, is := range map[string]bool{"owner/sums:train": true, "owner/sums@v1:train": true, "sums": false, "../sums": false, "a/b/c": false, "-": false} {
		assert.Equal(t, is, NamesDataSet(value), value)
	}
}

// serveDataSet answers each path from replies, and any other with a proxy's page.
func serveDataSet(t *testing.T, replies map[string]string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(cmp.Or(replies[r.URL.EscapedPath()], "<html>Sign in")))
	}))
	t.Cleanup(server.Close)
	t.Setenv("HF_ENDPOINT", server.URL)
}

func TestAPageInPlaceOfADataSetsFileIsNotKept(t *testing.T) {
	const api, listing = "/api/datasets/owner/sums/parquet", `{"main": {"train": ["a"]}}`
	cached := filepath.Join(newHub(t).home, "hub", ".fullstep", "datasets--owner--sums", "splits.json")
	for _, replies := range []map[string]string{nil, {api: listing}} {
		serveDataSet(t, replies)
		_, err := ResolveDataSet(t.Context(), "owner/sums")
		require.ErrorContains(t, err, "sent something else")
	}

	require.NoError(t, os.WriteFile(cached, []byte("<html>"), 0o666))
	serveDataSet(t, map[string]string{api: listing, api + "/main/train/0.parquet": "PAR1"})
	_, err := ResolveDataSet(t.Context(), "owner/sums")
	assert.NoError(t, err)
}

func TestADataSetsRevisionGivesThatCommitsFiles(t *testing.T) {
	commit := newHub(t).commit
	files := "/datasets/owner/sums/resolve/" + commit
	serveDataSet(t, map[string]string{
		"/api/datasets/owner/sums/revision/refs%2Fpr%2F1": `{"sha": "` + commit + `", "siblings": [{"rfilename": "README.md"},
			{"rfilename": "data/train-00001-of-00002.parquet"}, {"rfilename": "data/train-00000-of-00002.parquet"}, {"rfilename": "hard/test/0000.parquet"}]}`,
		"/api/datasets/owner/sums/revision/v0":       `{"sha": "` + commit + `", "siblings": [{"rfilename": "train.csv"}]}`,
		files + "/data/train-00000-of-00002.parquet": "PAR1 first",
		files + "/data/train-00001-of-00002.parquet": "PAR1 second",
		files + "/hard/test/0000.parquet":            "PAR1 hard",
	})
	for selector, want := range map[string]string{":default:train": "PAR1 first", ":test": "PAR1 hard"} {
		dir, err := ResolveDataSet(t.Context(), "owner/sums@refs/pr/1"+selector)
		require.NoError(t, err)
		first, err := os.ReadFile(filepath.Join(dir, "00000.parquet"))
		require.NoError(t, err)
		assert.Equal(t, want, string(first))
	}
	_, err := ResolveDataSet(t.Context(), "owner/sums@v0:train")
	assert.ErrorContains(t, err, "leave out the revision")
}
