package machine

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"
)

func TestBurstIsSpreadOut(t *testing.T) {
	p, now := newPacer(time.Second), time.Now()
	var waits []time.Duration
	for i := range 1000 {
		waits = append(waits, p.wait(types.UID(fmt.Sprint(i)), now))
	}
	assert.Zero(t, waits[9])
	assert.Equal(t, time.Second, waits[19])
	assert.Equal(t, 15*time.Second, waits[999])
	assert.Zero(t, p.wait("19", now.Add(time.Second)), "a machine keeps its turn")
	assert.Zero(t, p.wait("later", now.Add(16*time.Second)))
}
