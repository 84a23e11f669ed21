package released

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTimesMoveAndZeroTimesStay(t *testing.T) {
	const text = `"2030-01-31T23:30:00Z" '2030-02-01 10:00:00.5+00:00' "0001-01-01T00:00:00Z"`
	assert.Equal(t, `"2030-02-01T00:30:00Z" '2030-02-01 11:00:00.5+00:00' "0001-01-01T00:00:00Z"`, string(shiftTimes([]byte(text), time.Hour)))
}

func TestUnixTimesMoveAndIDsStay(t *testing.T) {
	shifted := shiftUnixTimes([]byte("ID 5000000001 at 1900000000"), time.Unix(1900000600, 0), time.Minute)
	assert.Equal(t, "ID 5000000001 at 1900000060", string(shifted))
}

func TestTheLatestReleaseIsRecorded(t *testing.T) {
	var commits []string
	ForEach(t, func(t *testing.T, r *Recording) {
		commits = append(commits, r.Commit)
		assert.WithinDuration(t, time.Now(), r.Time, time.Hour)
	})
	assert.Contains(t, commits, LatestCommit, "record it as docs/development.md says")
}
