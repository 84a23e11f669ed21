package policy

import (
	"fmt"
	"slices"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
)

// Input is all that goes into a policy.
type Input struct {
	Owner Owner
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
	t := trial{owner: in.Owner, check: check, objections: map[string]string{}}
	text, objection, err := t.try(base, in.Contributions)
	if err != nil || objection == "" {
		return Result{Text: text}, err
	}

	// A test of what must be allowed may need a contribution in order to pass, so those come last.
	// One of what must be denied passes without any, and keeps out those that grant it.
	denying := base.withDenialsOnly()
	if _, objection, err = t.try(denying, nil); err != nil || objection != "" {
		return Result{BaseObjection: objection}, err
	}
	accepted, err := t.sift(denying, nil, sorted(in.Contributions))
	if err != nil {
		return Result{}, err
	}
	text, objection, err = t.try(base, accepted)
	return Result{Text: text, BaseObjection: objection, Objections: t.objections}, err
}

// trial puts policies to the server, and collects its objections to single contributions.
type trial struct {
	owner      Owner
	check      Check
	objections map[string]string
}

func (t trial) try(doc *document, contributions []Contribution) (text, objection string, err error) {
	if text, err = doc.render(t.owner, contributions); err == nil {
		objection, err = t.check(text)
	}
	return text, objection, err
}

// sift returns accepted and those candidates that can join them. It halves the candidates, because a mesh has
// thousands of pairs and Headscale spends a bcrypt on every request.
func (t trial) sift(doc *document, accepted, candidates []Contribution) ([]Contribution, error) {
	all := slices.Concat(accepted, candidates)
	_, objection, err := t.try(doc, all)
	switch {
	case err != nil || objection == "" || len(candidates) == 0:
		return all, err
	case len(candidates) == 1:
		t.objections[candidates[0].Source] = objection
		return accepted, nil
	}
	half := len(candidates) / 2
	if accepted, err = t.sift(doc, accepted, candidates[:half]); err != nil {
		return nil, err
	}
	return t.sift(doc, accepted, candidates[half:])
}
