package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/lookup"
	"github.com/werft-capi/werft/internal/reconcile"
)

const (
	// maxResourceName is Hetzner's limit on a resource's name.
	maxResourceName = 128
	// maxHetznerClusterName leaves room for what a load balancer's name adds to it.
	maxHetznerClusterName = maxResourceName - len("-kube-apiserver-00000")
	// maxPoolName is Cluster API's limit on the name of a MachineDeployment, which it uses as a label's value.
	maxPoolName = validation.LabelValueMaxLength
	// maxSafeClusterName leaves room for the longest suffix that the templates give a pool.
	maxSafeClusterName = maxPoolName - len("-metal")
)

// CheckResourceNames finds the resources whose names, which start with the HetznerCluster's, Hetzner would refuse.
func CheckResourceNames(hetzner *infrav1.HetznerCluster) (errs field.ErrorList) {
	spec := &hetzner.Spec
	limit := len(hetzner.Name)
	if spec.ControlPlaneLoadBalancer.Enabled && spec.ControlPlaneLoadBalancer.Name == "" {
		limit = maxHetznerClusterName
	} else if spec.HCloudNetwork.Enabled && spec.HCloudNetwork.Name == "" {
		limit = maxResourceName
	}
	if len(hetzner.Name) > limit {
		return field.ErrorList{field.Invalid(field.NewPath("metadata", "name"), field.OmitValueType{},
			fmt.Sprintf("may have at most %d characters, since resources at Hetzner are named after it: use a shorter one", limit))}
	}
	check := func(list string, i int, name string) {
		if len(hetzner.Name+"-"+name) > maxResourceName {
			errs = append(errs, field.Invalid(field.NewPath("spec", list).Index(i).Child("name"), field.OmitValueType{},
				fmt.Sprintf("may have at most %d characters together with the HetznerCluster's name: shorten it", maxResourceName-1)))
		}
	}
	for i, firewall := range spec.HCloudFirewalls {
		if !firewall.Existing {
			check("hcloudFirewalls", i, firewall.Name)
		}
	}
	for i, group := range spec.HCloudPlacementGroups {
		check("hcloudPlacementGroups", i, group.Name)
	}
	return errs
}

// hasLongName reports whether a pool that is named after the Cluster may have been refused. A ClusterClass shortens
// the names of its pools. With another control plane than kubeadm's, a template that seems unused may be its own.
func (p *Plan) hasLongName() bool {
	return len(p.Cluster.Name) > maxSafeClusterName && !p.Cluster.Spec.Topology.IsDefined() &&
		p.Cluster.Spec.ControlPlaneRef.Kind == lookup.KubeadmControlPlaneKind
}

func (p *Plan) readLongTemplates(ctx context.Context, cache client.Reader) error {
	if !p.hasLongName() {
		return nil
	}
	for kind, list := range map[string]client.ObjectList{
		cloudTemplateKind: &infrav1.HCloudMachineTemplateList{}, hostTemplateKind: &infrav1.HetznerBareMetalMachineTemplateList{},
	} {
		all, err := reconcile.List[client.Object](ctx, cache, list, client.InNamespace(p.Cluster.Namespace), client.UnsafeDisableDeepCopy)
		if err != nil {
			return fmt.Errorf("listing %ss: %w", kind, err)
		}
		for _, each := range all {
			if len(each.GetName()) > maxPoolName && len(each.GetOwnerReferences()) == 0 { // A Cluster owns those that it has used.
				p.longTemplates = append(p.longTemplates, template{kind, each.GetName()})
			}
		}
	}
	slices.SortFunc(p.longTemplates, func(a, b template) int { return strings.Compare(a.kind+a.name, b.kind+b.name) })
	return nil
}

// checkNames also finds a pool that Cluster API has refused for its name. kubectl applies the rest of such a manifest,
// which would give a cluster without workers. All that is left of the pool is a template of its name that nothing uses.
func (p *Plan) checkNames() error {
	if errs := CheckResourceNames(p.Hetzner); len(errs) > 0 {
		return reconcile.Waitf(infrav1.NameTooLongReason, "%s %s", errs[0].Field, errs[0].Detail)
	}
	for _, long := range p.longTemplates {
		used := slices.ContainsFunc(p.pools, func(each pool) bool { return each.template == long })
		if suffix, own := strings.CutPrefix(long.name, p.Cluster.Name+"-"); own && !used && suffix != "control-plane" {
			return reconcile.Waitf(infrav1.NameTooLongReason,
				"no pool uses %s %s, and Cluster API refuses a MachineDeployment of that name, which has more than %d characters: "+
					"shorten the MachineDeployment's metadata.name and apply it again, or delete the template if you need no such pool",
				long.kind, long.name, maxPoolName)
		}
	}
	return nil
}
