package toolchain

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// isolate gives a test an empty cache, and none of the user's sources of programs.
func isolate(t *testing.T) (cache string) {
	t.Helper()
	cache = t.TempDir()
	t.Setenv(envCache, cache)
	t.Setenv(envMicromamba, "off")
	t.Setenv(envKubernetesDir, "")
	t.Setenv("GOPROXY", "off")
	t.Setenv("GOSUMDB", "off")
	serveReleases(t, nil)
	return cache
}

func write(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o755))
}

func TestConcurrentCallersShareOneFill(t *testing.T) {
	isolate(t)
	var fills atomic.Int32
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			dir, err := Cached(t.Context(), "a/b", "filling", func(dir string) error {
				fills.Add(1)
				return os.WriteFile(filepath.Join(dir, "file"), nil, 0o644)
			})
			assert.NoError(t, err)
			assert.FileExists(t, filepath.Join(dir, "file"))
		})
	}
	callers.Wait()
	assert.EqualValues(t, 1, fills.Load())
}

func TestAFailedOrKilledFillLeavesNoTrace(t *testing.T) {
	cache := isolate(t)
	failure := errors.New("disk full")
	_, err := Cached(t.Context(), "entry", "filling", func(dir string) error {
		write(t, filepath.Join(dir, "half"), "")
		return failure
	})
	require.ErrorIs(t, err, failure)
	assert.NoDirExists(t, filepath.Join(cache, "entry"))

	write(t, filepath.Join(cache, "entry.partial", "left-by-a-killed-process"), "")
	dir, err := Cached(t.Context(), "entry", "filling", func(string) error { return nil })
	require.NoError(t, err)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, entries)
}

func TestAWaitingCallerCanGiveUp(t *testing.T) {
	isolate(t)
	_, err := Cached(t.Context(), "entry", "filling", func(string) error {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := Cached(ctx, "entry", "waiting", func(string) error { return errors.New("filled while locked") })
		assert.ErrorIs(t, err, context.Canceled)
		return nil
	})
	assert.NoError(t, err)
}

func TestCacheMustBeAbsolute(t *testing.T) {
	t.Setenv(envCache, "cache")
	_, err := CacheDir()
	assert.EqualError(t, err, `WERFT_CACHE is "cache": give an absolute path`)
}
