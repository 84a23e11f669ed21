package replacement

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func newMember(name string, changes ...func(*member)) member {
	m := member{Machine: &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(start)}}}
	for _, change := range changes {
		change(&m)
	}
	return m
}

func failed(m *member)    { m.failure = &failure{time: start.Add(time.Minute)} }
func corrected(m *member) { m.outdated = "corrected" }
func deleting(m *member)  { m.DeletionTimestamp = new(metav1.NewTime(start)) }
func older(m *member)     { m.CreationTimestamp = metav1.NewTime(start.Add(-time.Hour)) }

func up(m *member) {
	m.Status.NodeRef.Name = m.Name
	conditions.Set(m.Machine, metav1.Condition{Type: clusterv1.MachineNodeReadyCondition, Status: metav1.ConditionTrue, Reason: "Ready"})
}

func TestCountOfAPool(t *testing.T) {
	counted := func(replaced []string, kept ...string) count {
		return count{Since: start, Replaced: replaced, Kept: kept}
	}
	a, m := []string{"a"}, newMember
	for name, test := range map[string]struct {
		before, want count
		members      []member
		later        time.Duration
	}{
		"the first failure is replaced":         {members: []member{m("a", failed)}, want: counted(a)},
		"it counts while the pool is empty":     {before: counted(a), want: counted(a)},
		"but not for ever":                      {before: counted(a), later: 25 * time.Hour},
		"the second stays":                      {before: counted(a), members: []member{m("b", failed)}, want: counted(a, "b")},
		"for as long as it takes":               {before: counted(a, "b"), members: []member{m("b", failed)}, later: 99 * time.Hour, want: counted(a, "b")},
		"of many at once, one is replaced":      {members: []member{m("a", failed), m("b", failed), m("c", failed)}, want: counted(a, "b", "c")},
		"older machines prove nothing":          {before: counted(a), members: []member{m("b", failed), m("old", up, older)}, want: counted(a, "b")},
		"nor do they end the count":             {before: counted(a), members: []member{m("old", up, older)}, want: counted(a)},
		"each that comes up lets another go":    {before: counted(a, "b", "c"), members: []member{m("b", failed), m("c", failed), m("d", up)}, want: counted([]string{"a", "b"}, "c")},
		"it ends when all are up":               {before: counted(a), members: []member{m("b", up)}},
		"a correction ends it":                  {before: counted(a, "b"), members: []member{m("b", failed, corrected)}},
		"also before the second failure":        {before: counted(a), members: []member{m("a", failed, corrected)}},
		"an old machine does not end a new one": {before: counted(a), members: []member{m("b", failed), m("old", failed, corrected)}, want: counted(a, "b")},
		"deleting the kept Machine ends it":     {before: counted(a, "b"), members: []member{m("b", failed, deleting)}},
		"deleting one of several does not":      {before: counted(a, "b", "c"), members: []member{m("c", failed)}, want: counted(a, "c")},
	} {
		t.Run(name, func(t *testing.T) {
			now := start.Add(test.later)
			got := test.before.next(test.members, now)
			assert.Equal(t, test.want, got)
			assert.Equal(t, got, got.next(test.members, now), "a second reconcile changes nothing")
		})
	}
}

func TestPoolsAreCountedApart(t *testing.T) {
	members := []member{newMember("a", failed), newMember("b", failed), newMember("c", failed, controlPlane)}
	next := counts{}.next(members, start)
	var verdicts []string
	for _, m := range members {
		verdicts = append(verdicts, string(next.verdict(m)))
	}
	assert.Equal(t, []string{"Replace", "Keep", "Replace"}, verdicts)
}
