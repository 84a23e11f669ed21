//go:build bench

package fleet

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/werft-capi/werft/test/bench/figure"
	"github.com/werft-capi/werft/test/bench/frame"
)

// writeCounts holds the Kubernetes writes before a phase.
type writeCounts struct {
	*world
	byManager map[*frame.Manager]int
	byServer  map[*frame.APIServer]map[frame.Write]int
}

func (w *world) countWrites() writeCounts {
	counts := writeCounts{world: w, byManager: map[*frame.Manager]int{}, byServer: map[*frame.APIServer]map[frame.Write]int{}}
	for _, manager := range []*frame.Manager{w.hetzner, w.kubeadm, w.core} {
		counts.byManager[manager] = manager.APIWrites(w.t)
	}
	for _, api := range []*frame.APIServer{w.management, w.workload} {
		counts.byServer[api] = api.Writes(w.t)
	}
	return counts
}

// log lists all clients' writes since then by resource, and returns how many went to HetznerClusters.
func (c writeCounts) log(machines int) (toCluster int) {
	var lines []string
	for api, before := range c.byServer {
		for write, count := range api.Writes(c.t) {
			if count -= before[write]; count == 0 {
				continue
			}
			if write.Resource == "hetznerclusters" {
				toCluster += count
			}
			lines = append(lines, fmt.Sprintf("%-21s %-40s %-6s %s %6d, %.2f per machine",
				api.Server.Name, path.Join(write.Resource, write.Subresource), write.Verb, write.Code, count, each(count, machines)))
		}
	}
	slices.Sort(lines)
	c.t.Logf("Kubernetes writes of all clients:\n%s", strings.Join(lines, "\n"))
	return toCluster
}

// figures gives the writes since then, and logs them.
func (c writeCounts) figures(machines int) []figure.Figure {
	perMachine := func(party string, manager *frame.Manager) figure.Figure {
		return figure.Number("Kubernetes writes per machine created: "+party, each(manager.APIWrites(c.t)-c.byManager[manager], machines))
	}
	return []figure.Figure{
		perMachine(parties[0], c.hetzner).Aim(figure.AtMost(5)),
		perMachine(parties[1], c.kubeadm).Aim(figure.AtMost(4)),
		perMachine(parties[2], c.core),
		figure.Number("Kubernetes writes to the HetznerCluster, in all", c.log(machines)),
	}
}
