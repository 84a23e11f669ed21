package policy

import (
	"fmt"
	"slices"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
)

// Input is all that goes into a policy.
type Input struct {
	// Owner is the Headscale, as namespace/name.
	Owner string
	// Base is the Headscale's own part, and LastBase the last one that the server accepted.
	Base, LastBase meshv1.Policy
	Contributions  []Contribution
}

// Result is the policy to enforce, and what had to be left out of it.
type Result struct {
	Text string
	// BaseObjection is why Base is not in Text.
	BaseObjection string
	// Objections says, by Source, why a contribution is not in Text.
	Objections map[string]string
}

// Check returns why the server would reject a policy, or "" if it would accept it.
type Check func(text string) (objection string, err error)

// Merge returns a policy that check accepts, with as much of in as it can. A part that is left out can only
// take permissions away, except that LastBase stands in for a rejected Base: a typing error should cut nobody off.
func Merge(in Input, check Check) (Result, error) {
	base, err := parse(in.Base)
	var objection string
	if err != nil {
		objection = err.Error()
	} else {
		result, err := fit(in, base, check)
		if err != nil || result.BaseObjection == "" {
			return result, err
		}
		objection = result.BaseObjection
	}

	fallbacks := []*document{{}}
	if last, err := parse(in.LastBase); err == nil {
		// Its tests may be what fails now, since they depend on which nodes and users exist. Those that deny
		// are given up last, because they keep contributions out.
		fallbacks = slices.Insert(fallbacks, 0, last, last.withDenialsOnly(), last.withoutTests())
	}
	for _, fallback := range fallbacks {
		result, err := fit(in, fallback, check)
		if err != nil || result.BaseObjection == "" {
			result.BaseObjection = objection
			return result, err
		}
	}
	return Result{}, fmt.Errorf("the server rejects even an empty policy: %s", objection)
}

// fit adds to base each contribution that check accepts.
func fit(in Input, base *document, check Check) (Result, error) {
	try := func(doc *document, contributions []Contribution) (text, objection string, err error) {
		if text, err = doc.render(in.Owner, contributions); err == nil {
			objection, err = check(text)
		}
		return text, objection, err
	}
	text, objection, err := try(base, in.Contributions)
	if err != nil || objection == "" {
		return Result{Text: text}, err
	}

	// The tests are set aside at first, because one may need a contribution in order to pass.
	untested := base.withoutTests()
	if _, objection, err = try(untested, nil); err != nil || objection != "" {
		return Result{BaseObjection: objection}, err
	}
	result := Result{Objections: map[string]string{}}
	var accepted []Contribution
	for _, c := range sorted(in.Contributions) {
		if _, objection, err = try(untested, []Contribution{c}); err != nil {
			return Result{}, err
		}
		if objection != "" {
			result.Objections[c.Source] = objection
			continue
		}
		accepted = append(accepted, c)
	}
	if result.Text, objection, err = try(base, accepted); err != nil || objection == "" {
		return result, err
	}

	// A test fails. If it passes without the contributions, it forbids what some of them grant, and those stay out.
	if result.Text, result.BaseObjection, err = try(base, nil); err != nil || result.BaseObjection != "" {
		return result, err
	}
	var allowed []Contribution
	for _, c := range accepted {
		if text, objection, err = try(base, append(slices.Clip(allowed), c)); err != nil {
			return Result{}, err
		}
		if objection != "" {
			result.Objections[c.Source] = objection
			continue
		}
		result.Text, allowed = text, append(allowed, c)
	}
	return result, nil
}
