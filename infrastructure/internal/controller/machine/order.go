package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/infrastructure/internal/hcloud"
	"github.com/werft-capi/werft/infrastructure/internal/labelling"
	"github.com/werft-capi/werft/infrastructure/internal/userdata"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/usertext"
)

// order creates the server. It always returns an error, since at best the server is then on its way.
func (v *visit) order(ctx context.Context) error {
	if !v.machine.DeletionTimestamp.IsZero() || !v.hetzner.DeletionTimestamp.IsZero() {
		return reconcile.Waitf(infrav1.WaitingForMachineReason, "no server is ordered, since the Machine or the HetznerCluster is being deleted")
	}
	if err := v.checkSuperseded(ctx); err != nil {
		return err
	}
	// The user's own mistakes come first, so that they show while everything else is still waited for.
	offers, err := v.offers(ctx)
	if err != nil {
		return err
	}
	usable := slices.IndexFunc(offers, func(o offer) bool { return o.unusable == nil })
	if usable < 0 {
		return v.place(ctx, hcloud.ServerSpec{}, offers)
	}
	order, err := v.draft(ctx, offers[usable].serverType)
	if err != nil {
		return err
	}

	if !v.hetzner.Status.Initialization.Done() {
		return v.awaitInfrastructure()
	}
	if order.FirewallIDs, err = v.firewalls(); err != nil {
		return err
	}
	if err := v.fillUserData(ctx, &order); err != nil {
		return err
	}
	leaveNetwork, err := v.joinNetwork(ctx, &order)
	if err != nil {
		return err
	}
	defer leaveNetwork()
	leaveGroup, err := v.joinPlacementGroup(ctx, &order)
	if err != nil {
		return err
	}
	defer leaveGroup()

	// Without the claim, a machine that is deleted while it waits costs no search for its server.
	if err := v.project.CheckBudget(ctx); err != nil {
		return err
	}
	if err := v.claim(ctx); err != nil {
		return err
	}
	if err := v.forgetInstall(ctx); err != nil {
		return err
	}
	if err := v.book.Update(ctx, func(r *infrav1.Record) { r.LabelKeys = append(r.LabelKeys, labelling.UserKeys(order.Labels)...) }); err != nil {
		return err
	}
	if err := v.preventRootPassword(ctx, &order); err != nil {
		return err
	}
	return v.place(ctx, order, offers)
}

// preventRootPassword gives an order without SSH keys the owner's placeholder key. It comes after the claim.
func (v *visit) preventRootPassword(ctx context.Context, order *hcloud.ServerSpec) error {
	if len(order.SSHKeyIDs) > 0 {
		return nil
	}
	if v.external() { // The owner ID is the machine's own, so no cluster deletes the key.
		if err := v.book.Update(ctx, func(r *infrav1.Record) { r.PlaceholderKeys = append(r.PlaceholderKeys, v.ownerID) }); err != nil {
			return err
		}
	}
	id, err := v.project.PlaceholderKey(ctx, v.ownerID)
	order.SSHKeyIDs = []int64{id}
	return err
}

// draft returns the parts of the order that follow from the specs alone.
func (v *visit) draft(ctx context.Context, serverType *hcloud.ServerType) (order hcloud.ServerSpec, err error) {
	public := v.publicNetwork()
	order = hcloud.ServerSpec{Name: v.hcloud.Name, IPv4: public.EnableIPv4, IPv6: public.EnableIPv6}
	if !v.hetzner.Spec.HCloudNetwork.Enabled {
		if !order.IPv4 && !order.IPv6 {
			return order, reconcile.Waitf(infrav1.InvalidConfigurationReason,
				"the server would have no address: enable one in publicNetwork, or create the cluster with hcloudNetwork.enabled")
		}
		if !order.IPv4 && v.controlPlane() && v.hetzner.Spec.ControlPlaneLoadBalancer.Enabled {
			return order, reconcile.Waitf(infrav1.InvalidConfigurationReason,
				"the load balancer reaches a server by IPv4 or a private network: set publicNetwork.enableIPv4, or create the cluster with hcloudNetwork.enabled")
		}
	}
	if order.Labels, err = v.labels(); err != nil {
		return order, err
	}
	imageErr := v.fillImage(ctx, &order, serverType)
	order.SSHKeyIDs, err = v.sshKeys(ctx)
	return order, errors.Join(imageErr, err)
}

// place orders the first offer that Hetzner can deliver.
func (v *visit) place(ctx context.Context, order hcloud.ServerSpec, offers []offer) error {
	var passed []error
	for _, o := range offers {
		err := o.unusable
		if err == nil {
			order.Type, order.Location = o.serverType.Name, o.location
			err = pass.Outcome(v.project.CreateServer(ctx, order))
			if _, accepted := pass.Accepted(err); accepted {
				v.announce(o, passed)
			}
			if !reconcile.HasReason(err, infrav1.SoldOutReason) {
				return err
			}
		}
		passed = append(passed, err)
	}
	if i := slices.IndexFunc(passed, func(err error) bool { return reconcile.HasReason(err, infrav1.SoldOutReason) }); i >= 0 {
		// That one leads, since it is the one that ends by itself.
		passed = slices.Concat(passed[i:], passed[:i],
			[]error{reconcile.Waitf(infrav1.SoldOutReason, "this is tried again unaided, and fallbackTypes or fallbackLocations avoid the wait")})
	}
	return errors.Join(passed...)
}

func (v *visit) announce(chosen offer, passed []error) {
	if len(passed) == 0 {
		orderedEvent.Emit(v.Recorder, v.hcloud, "Ordered a %s server in %s", chosen.serverType.Name, chosen.location)
		return
	}
	fallbackEvent.Emit(v.Recorder, v.hcloud, "Ordered a %s server in %s as a fallback: %s",
		chosen.serverType.Name, chosen.location, strings.ReplaceAll(errors.Join(passed...).Error(), "\n", "; "))
}

func (v *visit) sshKeys(ctx context.Context) ([]int64, error) {
	keys := v.hcloud.Spec.SSHKeys
	if len(keys) == 0 {
		keys = v.hetzner.Spec.SSHKeys.HCloud
	}
	secret, err := v.Projects.Credentials(ctx, v.hetzner)
	if err != nil {
		return nil, err
	}
	if name := secret.Optional(v.hetzner.Spec.HetznerSecretRef.Key.SSHKey); name != "" {
		keys = append(slices.Clone(keys), infrav1.SSHKey{Name: name})
	}
	return v.project.SSHKeys(ctx, keys)
}

// bootstrapData reads the Machine's bootstrap data from the API server. It is needed once, and not cached.
func (v *visit) bootstrapData(ctx context.Context) ([]byte, error) {
	name := ptr.Deref(v.machine.Spec.Bootstrap.DataSecretName, "")
	if name == "" {
		return nil, reconcile.Waitf(infrav1.WaitingForBootstrapDataReason, "waiting for the bootstrap data: the Machine's BootstrapConfigReady condition says for what")
	}
	secret, err := reconcile.Get(ctx, v.client(), v.machine.Namespace, name, &corev1.Secret{})
	if err != nil {
		return nil, fmt.Errorf("reading the bootstrap data: %w", err)
	}
	if secret == nil || len(secret.Data["value"]) == 0 {
		return nil, reconcile.Waitf(infrav1.WaitingForBootstrapDataReason, "Secret %q is missing or has no \"value\": create it, or correct the Machine's dataSecretName", name).
			RetryAfter(v.project.Timing().RecheckInterval)
	}
	return usertext.Decode(secret.Data["value"]), nil
}

func (v *visit) fillUserData(ctx context.Context, order *hcloud.ServerSpec) error {
	data, err := v.bootstrapData(ctx)
	if err != nil || v.hcloud.Spec.ImageURL != "" { // imageURLCommand gets the data, of any size, over SSH.
		return err
	}
	order.UserData, err = userdata.Fit(data)
	if why, ok := errors.AsType[*reconcile.WaitError](err); ok {
		return why.RetryAfter(v.project.Timing().RecheckInterval) // The Secret is not watched.
	}
	return err
}
