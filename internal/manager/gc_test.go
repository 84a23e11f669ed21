package manager

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyALargeHeapIsCollectedMoreOften(t *testing.T) {
	for liveMiB, want := range map[uint64]int{0: 100, 16: 100, 32: 50, 64: 25, 1024: 25} {
		assert.Equal(t, want, gcPercent(liveMiB<<20), "%d MiB", liveMiB)
	}
}
