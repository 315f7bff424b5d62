package hub

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/input"
)

// A fakeHub serves owner/model as the real one does, with weights redirected to another host.
type fakeHub struct {
	files               map[string]string
	home, commit, token string
	refusal             int
	etag                string // if set, replaces every small file's

	mutex               sync.Mutex
	requests, downloads int
}

func newHub(t *testing.T, files ...string) *fakeHub {
	h := &fakeHub{files: map[string]string{}, home: t.TempDir(), commit: strings.Repeat("a", 40)}
	for _, file := range files {
		h.files[file] = "bytes of " + file
	}
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(h.files[r.URL.Path[1:]]))
	}))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.answer(w, r, storage.URL) }))
	t.Cleanup(storage.Close)
	t.Cleanup(server.Close)
	for _, name := range []string{"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_OFFLINE", "HF_HUB_DISABLE_IMPLICIT_TOKEN"} {
		t.Setenv(name, "")
	}
	t.Setenv("HF_HOME", h.home)
	t.Setenv("HF_ENDPOINT", server.URL)
	defaultClient.Backoff = 0
	return h
}

func (h *fakeHub) answer(w http.ResponseWriter, r *http.Request, storage string) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.requests++
	if r.Method == http.MethodGet {
		h.downloads++
	}
	rest, known := strings.CutPrefix(r.URL.EscapedPath(), "/owner/model/resolve/")
	revision, file, _ := strings.Cut(rest, "/")
	text, found := h.files[file]
	w.Header().Set("X-Repo-Commit", h.commit)
	switch {
	case h.refusal != 0:
		w.WriteHeader(h.refusal)
	case h.token != "" && r.Header.Get("Authorization") != "Bearer "+h.token:
		w.WriteHeader(http.StatusUnauthorized)
	case !known || revision != "main" && revision != "refs%2Fpr%2F1" && revision != h.commit:
		w.Header().Set("X-Error-Code", "RevisionNotFound")
		w.WriteHeader(http.StatusNotFound)
	case !found:
		w.Header().Set("X-Error-Code", "EntryNotFound")
		w.WriteHeader(http.StatusNotFound)
	case strings.HasSuffix(file, ".safetensors"):
		w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(text))))
		w.Header().Set("X-Linked-Size", fmt.Sprint(len(text)))
		http.Redirect(w, r, storage+"/"+file, http.StatusFound)
	default:
		w.Header().Set("Etag", fmt.Sprintf(`"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(text), text))))
		if h.etag != "" {
			w.Header().Set("Etag", h.etag)
		}
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(text))
	}
}

func (h *fakeHub) cached(parts ...string) string {
	return filepath.Join(h.home, "hub", "models--owner--model", filepath.Join(parts...))
}

// resolve returns the names in the resolved folder, having checked their contents.
func (h *fakeHub) resolve(t *testing.T, name string, want Files) (names []string) {
	dir, err := Resolve(t.Context(), name, want)
	require.NoError(t, err)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
		assert.Equal(t, h.files[entry.Name()], string(text))
		names = append(names, entry.Name())
	}
	return names
}

func assertRefused(t *testing.T, name, says string) {
	t.Helper()
	_, err := Resolve(t.Context(), name, WithWeights)
	assert.ErrorContains(t, err, says)
	assert.True(t, input.IsBad(err), "%v", err)
}

func TestOnlyTheWantedFilesAreFetchedInPythonsLayout(t *testing.T) {
	h := newHub(t, "config.json", "tokenizer.json", "vocab.json", "fullstep.json", "model.safetensors", "pytorch_model.bin")
	assert.Equal(t, []string{"config.json", "fullstep.json", "tokenizer.json"}, h.resolve(t, "owner/model", WithoutWeights))
	assert.Equal(t, []string{"config.json", "fullstep.json", "model.safetensors", "tokenizer.json"}, h.resolve(t, "owner/model", WithWeights))
	assert.Equal(t, 4, h.downloads)

	ref, err := os.ReadFile(h.cached("refs", "main"))
	require.NoError(t, err)
	assert.Equal(t, h.commit, string(ref))
	link, err := os.Readlink(h.cached("snapshots", h.commit, "model.safetensors"))
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("../../blobs/%x", sha256.Sum256([]byte("bytes of model.safetensors"))), link)
}

func TestACompleteSnapshotIsUsedWithoutAskingAgain(t *testing.T) {
	h := newHub(t, "adapter_config.json", "adapter_model.safetensors", "vocab.json")
	first := h.resolve(t, "owner/model@refs/pr/1", Adapter)
	assert.Len(t, first, 3)
	commit := h.commit
	h.requests, h.commit = 0, strings.Repeat("b", 40)
	assert.Equal(t, first, h.resolve(t, "owner/model@refs/pr/1", Adapter))
	assert.Equal(t, first, h.resolve(t, "owner/model@"+commit, Adapter))
	assert.Zero(t, h.requests)
}

func TestShardsFollowTheIndexButNotOutOfTheCache(t *testing.T) {
	h := newHub(t, "config.json", "a.safetensors", "b.safetensors", "consolidated.safetensors")
	h.files[shardIndex] = `{"weight_map":{"x":"a.safetensors","y":"b.safetensors","z":"a.safetensors"}}`
	assert.Equal(t, []string{"a.safetensors", "b.safetensors", "config.json", shardIndex}, h.resolve(t, "owner/model", WithWeights))

	h = newHub(t, "config.json", "../a.safetensors")
	h.files[shardIndex] = `{"weight_map":{"x":"../a.safetensors"}}`
	assertRefused(t, "owner/model", "not a safetensors file beside it")
}

func TestTheServersChecksumIsCheckedAndIsNoPath(t *testing.T) {
	for etag, says := range map[string]string{`"../../a"`: "no usable commit and checksum", strings.Repeat("0", 40): "damaged"} {
		newHub(t, "config.json").etag = etag
		_, err := Resolve(t.Context(), "owner/model", WithoutWeights)
		assert.ErrorContains(t, err, says)
	}
}

func TestFoldersAndMistypedPathsNeverReachTheHub(t *testing.T) {
	h := newHub(t)
	dir, err := Resolve(t.Context(), h.home, WithWeights)
	require.NoError(t, err)
	assert.Equal(t, h.home, dir)
	for _, name := range []string{"./final", "../final", filepath.Join(h.home, "final"), "runs/a/final", "~/final", "a--b/c"} {
		assertRefused(t, name, "there is no folder "+name)
	}
	assertRefused(t, "owner/model@../../a", "not a revision")
	assertRefused(t, "hub.go", "is a file")
	assert.Zero(t, h.requests)
}

func TestANameThatMayBeAPathMentionsBoth(t *testing.T) {
	t.Chdir(newHub(t).home)
	require.NoError(t, os.Mkdir("runs", 0o777))
	assertRefused(t, "runs/final", "there is no folder runs/final; check the path. Taken as a hub name")
}

func TestRefusalsSayWhatToDo(t *testing.T) {
	h := newHub(t, "config.json")
	for code, says := range map[int]string{401: "set HF_TOKEN", 403: "accept its terms", 404: "check the name and the revision"} {
		h.refusal = code
		assertRefused(t, "owner/model", says)
	}
	h.refusal = 0
	assertRefused(t, "owner/model", "choose a model with safetensors weights")
}

func TestTheTokenComesFromTheEnvironmentOrItsFile(t *testing.T) {
	h := newHub(t, "config.json")
	h.token = "made-up"
	require.NoError(t, os.WriteFile(filepath.Join(h.home, "token"), []byte("made-up\n"), 0o600))
	t.Setenv("HF_TOKEN", "expired")
	_, err := Resolve(t.Context(), "owner/model", WithoutWeights)
	require.ErrorContains(t, err, "did not accept the token")
	assert.NotContains(t, err.Error(), "expired")
	t.Setenv("HF_TOKEN", "")
	assert.Len(t, h.resolve(t, "owner/model", WithoutWeights), 1)

	t.Setenv("HF_TOKEN", h.token)
	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
	assertRefused(t, "owner/model", "unset HF_HUB_DISABLE_IMPLICIT_TOKEN")
}

func TestASnapshotOfPythonsServesWithoutTheHub(t *testing.T) {
	h := newHub(t, "config.json", "model.safetensors")
	h.resolve(t, "owner/model", WithoutWeights)
	require.NoError(t, os.RemoveAll(h.cached(".no_exist")))
	h.refusal = http.StatusBadGateway
	assert.Len(t, h.resolve(t, "owner/model", WithoutWeights), 1)

	h.requests = 0
	t.Setenv("HF_HUB_OFFLINE", "1")
	assert.Len(t, h.resolve(t, "owner/model", WithoutWeights), 1)
	assertRefused(t, "owner/model", "HF_HUB_OFFLINE is set")
	assert.Zero(t, h.requests)
}

func TestConcurrentCallersDownloadOnce(t *testing.T) {
	h := newHub(t, "config.json", "model.safetensors")
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			_, err := Resolve(t.Context(), "owner/model", WithWeights)
			assert.NoError(t, err)
		})
	}
	group.Wait()
	assert.Equal(t, 2, h.downloads)
}

func TestARewardModelComesWithAllItsFiles(t *testing.T) {
	for want, model := range map[Files][]string{WithWeights: {"config.json", wholeWeights}, Adapter: {"adapter_config.json", "adapter_model.safetensors"}} {
		files := append(model, ownMetadata, "tokenizer.json", "added_tokens.json", "reward_head.safetensors", "trained_on.json")
		files = append(files, "reference-model/"+model[0], "reference-model/"+model[1])
		h := newHub(t, files...)
		dir, err := Resolve(t.Context(), "owner/model", want)
		require.NoError(t, err)
		for _, file := range files {
			text, err := os.ReadFile(filepath.Join(dir, file))
			require.NoError(t, err)
			assert.Equal(t, h.files[file], string(text))
		}
		h.requests = 0
		_, err = Resolve(t.Context(), "owner/model", want)
		require.NoError(t, err)
		assert.Zero(t, h.requests)
	}
}

func TestARevisionKeepsItsCommitWhenPythonMovesItsRef(t *testing.T) {
	h := newHub(t, "config.json", wholeWeights)
	first, err := Resolve(t.Context(), "owner/model", WithWeights)
	require.NoError(t, err)
	assert.Equal(t, "owner/model@"+h.commit, AtCommit("owner/model@main", first))
	assert.Equal(t, first, AtCommit(first, first))

	h.commit = strings.Repeat("b", 40)
	require.NoError(t, writeRef(h.cached("refs", "main"), h.commit))
	again, err := Resolve(t.Context(), "owner/model", WithWeights)
	require.NoError(t, err)
	assert.Equal(t, first, again)

	require.NoError(t, os.RemoveAll(first))
	again, err = Resolve(t.Context(), "owner/model", WithWeights)
	require.NoError(t, err)
	assert.Equal(t, h.cached("snapshots", h.commit), again)
}

func TestARepositoryIsAnAdapterIfItHasOneAndNoWholeModel(t *testing.T) {
	for files, is := range map[string]bool{
		"adapter_config.json":                               true,
		"adapter_config.json config.json":                   true,
		"adapter_config.json config.json model.safetensors": false,
		"config.json": false,
	} {
		h := newHub(t, strings.Fields(files)...)
		assert.Equal(t, is, IsAdapter(t.Context(), "owner/model"), files)
		assert.Zero(t, h.downloads)
	}

	h := newHub(t, "config.json", wholeWeights)
	h.resolve(t, "owner/model", WithWeights)
	h.requests = 0
	assert.False(t, IsAdapter(t.Context(), "owner/model"))
	assert.Zero(t, h.requests)
}
