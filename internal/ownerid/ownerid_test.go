package ownerid

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGeneratedIDsAreToldFromChosenOnes(t *testing.T) {
	for _, id := range []string{New(), From("a"), From("")} {
		parsed, ok := Parse(id)
		assert.True(t, ok && parsed == id && Generated(id), id)
	}
	assert.NotEqual(t, From("a"), From("b"))
	for _, id := range []string{"production", "staging2", "productioncluster2026abcde"} {
		assert.False(t, Generated(id), id)
	}
}
