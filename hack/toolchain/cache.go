package toolchain

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	lockPollInterval  = 200 * time.Millisecond
	heartbeatInterval = 30 * time.Second
)

// Cached returns the cache's folder called name, and calls fill first if there is none yet.
//
// fill gets an empty folder, which is renamed into place once fill succeeds, so a folder that
// exists is complete. Concurrent callers wait for the first. name may hold slashes, and must change
// whenever the content would. activity, such as "building etcd", is shown on standard error.
func Cached(ctx context.Context, name, activity string, fill func(dir string) error) (string, error) {
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, name)
	if exists(dir) {
		return dir, nil
	}

	defer showProgress(activity)()
	if err := fillOnce(ctx, dir, fill); err != nil {
		return "", fmt.Errorf("%s: %w", activity, err)
	}
	return dir, nil
}

func isCached(name string) bool {
	cache, err := CacheDir()
	return err == nil && exists(filepath.Join(cache, name))
}

func fillOnce(ctx context.Context, dir string, fill func(dir string) error) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	lockFile, err := os.OpenFile(dir+".lock", os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return err
	}
	defer lockFile.Close()
	if err := lock(ctx, lockFile); err != nil {
		return err
	}
	if exists(dir) {
		return nil
	}

	// The name is fixed, so that the next caller clears what a killed one left.
	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	if err := os.Mkdir(partial, 0o755); err != nil {
		return err
	}
	if err := fill(partial); err != nil {
		return errors.Join(err, os.RemoveAll(partial))
	}
	return os.Rename(partial, dir)
}

// lock holds file until it is closed or the process dies. It polls because flock cannot be cancelled.
func lock(ctx context.Context, file *os.File) error {
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return os.NewSyscallError("flock", err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for the holder of %s: %w", file.Name(), context.Cause(ctx))
		case <-time.After(lockPollInterval):
		}
	}
}

// showProgress names an activity now and then until stop is called. Some builds take minutes.
func showProgress(activity string) (stop func()) {
	fmt.Fprintf(os.Stderr, "%s (first use only)\n", activity)
	start := time.Now()
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(heartbeatInterval):
				fmt.Fprintf(os.Stderr, "  still %s (%s)\n", activity, time.Since(start).Round(time.Second))
			}
		}
	}()
	return func() { close(done) }
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
