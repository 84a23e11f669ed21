package replacement

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/firstboot"
	"github.com/werft-capi/werft/infrastructure/internal/remediation"
	"github.com/werft-capi/werft/internal/reconcile"
)

// countTTL ends the count of a pool that has made no further machine, as after a scale-down.
const countTTL = 24 * time.Hour

// counts is the content of infrav1.FailedBootsAnnotation, by remediation.PoolOf. It is on the Cluster, since it has to
// outlast the Machines, and an externally managed HetznerCluster is not ours to annotate.
type counts map[string]count

// count holds the failed machines of a pool. One of them is replaced, and one more for each machine that comes up.
// So a failure that repeats stops at the second machine, while a large pool gets past a few blocked addresses.
type count struct {
	// Since is when the first machine that failed was created. Older machines that are up prove nothing.
	Since time.Time `json:"since"`
	// Replaced names the Machines that have been replaced or may be, and Kept those that stay.
	Replaced []string `json:"replaced"`
	Kept     []string `json:"kept,omitempty"`
}

func readCounts(cluster *clusterv1.Cluster) counts {
	var stored counts
	if json.Unmarshal([]byte(cluster.Annotations[infrav1.FailedBootsAnnotation]), &stored) != nil {
		return nil
	}
	return stored
}

func (c counts) save(ctx context.Context, writer client.Client, cluster *clusterv1.Cluster) error {
	encoded, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return reconcile.Patch(ctx, writer, cluster.DeepCopy(), func(cluster *clusterv1.Cluster) {
		if len(c) == 0 {
			delete(cluster.Annotations, infrav1.FailedBootsAnnotation)
		} else {
			metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, infrav1.FailedBootsAnnotation, string(encoded))
		}
	})
}

// next returns the counts with the cluster's present machines taken in.
func (c counts) next(machines []member, now time.Time) counts {
	pools := map[string][]member{}
	for name := range c {
		pools[name] = nil
	}
	for _, m := range machines {
		name := remediation.PoolOf(m.Machine)
		pools[name] = append(pools[name], m)
	}
	next := counts{}
	for name, members := range pools {
		if count := c[name].next(members, now); len(count.Replaced) > 0 {
			next[name] = count
		}
	}
	return next
}

// counted reports whether a machine has failed with the present manifest, and nobody has asked for its removal.
func (m member) counted() bool {
	return m.failure != nil && m.outdated == "" && !remediation.Leaving(m.Machine)
}

func (c count) next(members []member, now time.Time) count {
	if c.startsOver(members) {
		c = count{}
	}
	failed := slices.DeleteFunc(slices.Clone(members), func(m member) bool { return !m.counted() || slices.Contains(c.Replaced, m.Name) })
	slices.SortStableFunc(failed, func(a, b member) int { return a.failure.time.Compare(b.failure.time) })
	if len(c.Replaced) == 0 && len(failed) > 0 {
		c.Since = failed[0].CreationTimestamp.UTC()
	}
	var cameUp, withoutNode int
	for _, m := range members {
		if !m.Status.NodeRef.IsDefined() {
			withoutNode++
		} else if !m.CreationTimestamp.Time.Before(c.Since) {
			cameUp++
		}
	}
	if withoutNode == 0 && (cameUp > 0 || now.Sub(c.Since) > countTTL) {
		return count{}
	}
	next := count{Since: c.Since, Replaced: slices.Clone(c.Replaced)}
	for _, m := range failed {
		if len(next.Replaced) <= cameUp {
			next.Replaced = append(next.Replaced, m.Name)
		} else {
			next.Kept = append(next.Kept, m.Name)
		}
	}
	return next
}

// startsOver reports whether a person has acted since the count began: they have corrected the manifest of a machine in
// it, or removed or repaired all those that were kept.
func (c count) startsOver(members []member) bool {
	var kept bool
	for _, m := range members {
		isKept := slices.Contains(c.Kept, m.Name)
		if m.outdated != "" && (isKept || slices.Contains(c.Replaced, m.Name)) {
			return true
		}
		kept = kept || (isKept && m.counted())
	}
	return len(c.Kept) > 0 && !kept
}

func (c counts) verdict(m member) firstboot.Verdict {
	switch {
	case m.failure == nil:
		return firstboot.Undecided
	case slices.Contains(c[remediation.PoolOf(m.Machine)].Kept, m.Name):
		return firstboot.Keep
	default:
		return firstboot.Replace
	}
}
