//go:build linux

package plugin

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gomlx/go-xla/pkg/installer"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/input"
)

func replace[T any](t *testing.T, variable *T, value T) {
	previous := *variable
	*variable = value
	t.Cleanup(func() { *variable = previous })
}

// plainDir is a temporary folder whose path, unlike t.TempDir's, does not hold the test's name.
func plainDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "plugin-")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	return dir
}

// A fakeRegistry stands in for a bundle's wheels with one that holds the given files.
type fakeRegistry struct {
	archive   []byte
	downloads atomic.Int32
}

func publish(t *testing.T, b *bundle, files ...string) *fakeRegistry {
	var buffer bytes.Buffer
	writer := zip.NewWriter(&buffer)
	for _, name := range files {
		file, err := writer.Create(name)
		require.NoError(t, err)
		_, err = file.Write([]byte(name))
		require.NoError(t, err)
	}
	require.NoError(t, writer.Close())
	registry := &fakeRegistry{archive: buffer.Bytes()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		registry.downloads.Add(1)
		_, _ = w.Write(registry.archive)
	}))
	t.Cleanup(server.Close)
	digest := fmt.Sprintf("%x", sha256.Sum256(registry.archive))
	replace(t, &b.wheels, []wheel{{"fake", "1.0", digest, digest}})
	replace(t, &client.Backoff, 0)
	replace(t, &packageInfo, func(string) (*installer.PipPackageInfo, error) {
		return &installer.PipPackageInfo{Releases: map[string][]installer.PipReleaseInfo{"1.0": {
			{Digests: map[string]string{"sha256": "of another system"}},
			{Digests: map[string]string{"sha256": digest}, URL: server.URL},
		}}}, nil
	})
	t.Setenv(cacheVariable, plainDir(t))
	t.Setenv("TMPDIR", plainDir(t))
	for _, variable := range []string{cpuVariable, cudaVariable, "XLA_FLAGS"} {
		t.Setenv(variable, "")
	}
	return registry
}

func assertHolds(t *testing.T, path, want string) {
	text, err := os.ReadFile(path)
	assert.NoError(t, err)
	assert.Equal(t, want, string(text))
}

func TestConcurrentCallersInstallOnceAndThenNeedNoRegistry(t *testing.T) {
	registry := publish(t, &cpuBundle, cpuBundle.plugin)
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			path, err := CPU(t.Context())
			assert.NoError(t, err)
			assertHolds(t, path, cpuBundle.plugin)
		})
	}
	group.Wait()
	packageInfo = func(string) (*installer.PipPackageInfo, error) { return nil, os.ErrDeadlineExceeded }
	_, err := CPU(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 1, registry.downloads.Load())
}

func TestABadWheelInstallsNothing(t *testing.T) {
	check := func(says string) {
		_, err := CPU(t.Context())
		assert.ErrorContains(t, err, says)
		assert.NoDirExists(t, filepath.Join(os.Getenv(cacheVariable), cpuBundle.folderName()))
	}
	publish(t, &cpuBundle, cpuBundle.plugin).archive[40]++
	check("checksum")
	publish(t, &cpuBundle, cpuBundle.plugin, "../outside")
	check("leads outside")
	publish(t, &cpuBundle, "something else")
	check("do not hold")
}

func TestAMisleadingPathIsReachedThroughALink(t *testing.T) {
	publish(t, &cpuBundle, cpuBundle.plugin)
	t.Setenv(cacheVariable, filepath.Join(plainDir(t), "nvidia"))
	path, err := CPU(t.Context())
	require.NoError(t, err)
	assert.NotContains(t, path, "nvidia")
	assert.Contains(t, path, "cpu")
	assertHolds(t, path, cpuBundle.plugin)
}

func TestAVariableNamesAPluginOfTheUsersOwn(t *testing.T) {
	registry := publish(t, &cpuBundle)
	own := filepath.Join(plainDir(t), "own.so")
	t.Setenv(cpuVariable, own)
	t.Setenv(cudaVariable, own)
	_, err := CPU(t.Context())
	assert.True(t, input.IsBad(err))
	assert.ErrorContains(t, err, cpuVariable)

	require.NoError(t, os.WriteFile(own, []byte("own"), 0o666))
	path, err := CUDA(t.Context())
	require.NoError(t, err)
	assert.Contains(t, path, "cuda")
	assertHolds(t, path, "own")
	assert.Zero(t, registry.downloads.Load())
}

func TestCUDAIsLaidOutAsJAXsAndAnnouncedOnce(t *testing.T) {
	publish(t, &cuda13Bundle, cuda13Bundle.plugin, "nvidia/cu13/bin/ptxas", "nvidia/cu13/nvvm/libdevice/libdevice.10.bc", "nvidia/cu13/include/cuda.h")
	fakeDriver(t, twoCards)
	t.Setenv("XLA_FLAGS", "--users_own")
	root := filepath.Join(os.Getenv(cacheVariable), cuda13Bundle.folderName())
	for range 2 {
		path, err := CUDA(t.Context())
		require.NoError(t, err)
		assert.Equal(t, root+"/jax_plugins/xla_cuda13/xla_cuda_plugin.so", path)
	}
	assert.Equal(t, GPUFlags+" --users_own --xla_gpu_cuda_data_dir="+root+"/nvidia/cu13", os.Getenv("XLA_FLAGS"))
	info, err := os.Stat(root + "/nvidia/cu13/bin/ptxas")
	require.NoError(t, err)
	assert.NotZero(t, info.Mode()&0o100)
	assert.NoDirExists(t, root+"/nvidia/cu13/include")

	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	_, err = CUDA(t.Context())
	assert.ErrorContains(t, err, "no NVIDIA GPU is visible")
}

func TestTheDriverAndTheCardChooseTheCUDAVersion(t *testing.T) {
	for gpu, want := range map[GPU]string{
		{Driver: "580.65.06", ComputeCapability: 9}: "cuda13",
		{Driver: "575.57", ComputeCapability: 9}:    "cuda12",
		{Driver: "580.65.06", ComputeCapability: 7}: "cuda12",
		{Driver: "470.1"}:                           "",
	} {
		chosen, err := cudaBundleFor(gpu)
		assert.Equal(t, want, chosen.name)
		assert.Equal(t, want == "", input.IsBad(err))
	}
}

func TestEveryWheelHasADigestOfItsOwnForEachProcessor(t *testing.T) {
	seen := map[string]bool{}
	for _, b := range []bundle{cpuBundle, cuda12Bundle, cuda13Bundle} {
		for _, w := range b.wheels {
			for _, digest := range []string{w.amd64, w.arm64} {
				assert.Regexp(t, "^[0-9a-f]{64}$", digest, w.name)
				assert.False(t, seen[digest], w.name)
				seen[digest] = true
			}
		}
	}
}

func TestAMirrorsRelativeLinkIsResolved(t *testing.T) {
	address, err := absolute("files/a.whl", "some-package")
	require.NoError(t, err)
	assert.Regexp(t, `^https://.+/some-package/files/a\.whl$`, address)
}
