package host

import (
	"context"
	"errors"
	"fmt"
	"slices"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
)

// beforeCAPHsInstall are CAPH's states before it writes to the disks. It also returns to them after a failed install.
var beforeCAPHsInstall = []string{"preparing", "registering", "pre-provisioning"}

// unfinishedByCAPH reports whether the claim was adopted in the middle of CAPH's work. Its system may then not
// exist, and a rescue system may run or be activated. adoptedFrom outlasts that claim, but a later one has disks.
func (v *visit) unfinishedByCAPH() bool {
	claim := v.record.Claim
	return !slices.Contains([]string{"", "idle", "provisioned"}, v.record.AdoptedFrom) && claim.System != nil && len(claim.Disks) == 0
}

// releaseUnfinished releases such a host if it runs something other than the claim's system, and otherwise returns
// nothing. It erases no disk: the rescue system is not one on record, and CAPH's installer may still run in it.
func (v *visit) releaseUnfinished(ctx context.Context) (outcome, error) {
	early := slices.Contains(beforeCAPHsInstall, v.record.AdoptedFrom) && (v.machine == nil || v.machine.Spec.ProviderID == "")
	session, err := v.dialAny(ctx)
	if err != nil {
		// CAPH reads the address before all else, and what it installs lets the key in.
		if early && (v.record.Server.IPv4 == "" || errors.Is(err, rescue.ErrLogin)) {
			return v.releaseUninstalled(ctx)
		}
		return outcome{}, nil
	}
	defer session.Close()
	if !session.Rescue {
		if early && !session.Node && !session.IsSystem(v.record.Claim.Hostname) {
			return v.releaseUninstalled(ctx)
		}
		return outcome{}, nil
	}
	if early {
		if written, err := v.holdsClaimsHostname(ctx, session); err != nil {
			return outcome{}, err
		} else if !written {
			return v.releaseUninstalled(ctx)
		}
	}
	return v.released(ctx, false, infrav1.CleanupIncompleteReason,
		fmt.Sprintf("CAPH had not finished with the server, which is in the rescue system (state %q)", v.record.AdoptedFrom))
}

// releaseUninstalled withdraws the adoption's assumption that the claim has a system.
func (v *visit) releaseUninstalled(ctx context.Context) (outcome, error) {
	v.record.Claim.System = nil
	return v.releaseUnwritten(ctx)
}

// holdsClaimsHostname reports whether any disk has a system with the claim's hostname.
func (v *visit) holdsClaimsHostname(ctx context.Context, session login) (bool, error) {
	inventory, err := session.Inventory(ctx)
	if err != nil {
		return false, err
	}
	for _, disk := range inventory.Disks {
		contents, err := session.Contents(ctx, disk)
		if err != nil || rescue.SameHostname(contents.Hostname, v.record.Claim.Hostname) {
			return err == nil, err
		}
	}
	return false, nil
}
