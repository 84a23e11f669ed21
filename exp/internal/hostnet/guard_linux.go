package hostnet

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// Ensure makes the kernel and the unit follow the plan's Local and Peers. It changes nothing that is right already.
func (g Guard) Ensure(plan Plan) error {
	err := syncRules(unix.AF_INET, guardSteps, plan.guardRules(false))
	if v6Err := syncRules(unix.AF_INET6, guardSteps, plan.guardRules(true)); !lacksIPv6(v6Err) {
		err = errors.Join(err, v6Err)
	}
	if unitErr := g.ensureUnit(plan.unit()); unitErr != nil {
		err = errors.Join(err, fmt.Errorf("installing the unit %s: %w", unitName, unitErr))
	}
	return err
}

// Clear removes all that Ensure added.
func (g Guard) Clear() error {
	return errors.Join(g.removeUnit(), syncRules(unix.AF_INET, guardSteps, nil), syncRules(unix.AF_INET6, guardSteps, nil))
}
