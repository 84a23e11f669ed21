package hold

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSplitFindsEveryHoldAndHidesNoFailure(t *testing.T) {
	first, second, failure := New("First", "one"), New("Second", "two"), errors.New("broken")

	holds, rest := Split(errors.Join(first, errors.Join(nil, failure, fmt.Errorf("wrapped: %w", second))))
	assert.Equal(t, []*Hold{first, second}, holds)
	assert.EqualError(t, rest, "broken")

	holds, rest = Split(nil)
	assert.Empty(t, holds)
	assert.NoError(t, rest)
}
