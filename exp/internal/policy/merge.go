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
	// BaseRejection is why Base is not in Text.
	BaseRejection string
	// Rejections says, by Source, why a contribution is not in Text.
	Rejections map[string]string
}

// Check returns why the server would reject a policy, or "" if it would accept it.
type Check func(text string) (rejection string, err error)

// Merge returns a policy that check accepts, with as much of in as it can. A part that is left out can only
// take permissions away, except that LastBase replaces a rejected Base: a typing error should cut nobody off.
func Merge(in Input, check Check) (Result, error) {
	base, err := parse(in.Base)
	var rejection string
	if err != nil {
		rejection = err.Error()
	} else {
		result, err := mergeInto(in, base, check)
		if err != nil || result.BaseRejection == "" {
			return result, err
		}
		rejection = result.BaseRejection
	}

	fallbacks := []*document{{}}
	if last, err := parse(in.LastBase); err == nil {
		// Its tests may be what fails now, since they depend on which nodes and users exist. Those that deny
		// are given up last, because they keep contributions out.
		fallbacks = slices.Insert(fallbacks, 0, last, last.withDenialsOnly(), last.withoutTests())
	}
	for _, fallback := range fallbacks {
		result, err := mergeInto(in, fallback, check)
		if err != nil || result.BaseRejection == "" {
			result.BaseRejection = rejection
			return result, err
		}
	}
	return Result{}, fmt.Errorf("the server rejects even an empty policy: %s", rejection)
}

// mergeInto adds to base each contribution that check accepts.
func mergeInto(in Input, base *document, check Check) (Result, error) {
	c := checker{owner: in.Owner, check: check, rejections: map[string]string{}}
	text, rejection, err := c.try(base, in.Contributions)
	if err != nil || rejection == "" {
		return Result{Text: text}, err
	}

	// A test of what must be allowed may need a contribution in order to pass, so those come last.
	// One of what must be denied passes without any, and keeps out those that grant it.
	denying := base.withDenialsOnly()
	if _, rejection, err = c.try(denying, nil); err != nil || rejection != "" {
		return Result{BaseRejection: rejection}, err
	}
	accepted, err := c.bisect(denying, nil, sorted(in.Contributions))
	if err != nil {
		return Result{}, err
	}
	text, rejection, err = c.try(base, accepted)
	return Result{Text: text, BaseRejection: rejection, Rejections: c.rejections}, err
}

// checker has the server check policies, and collects why it rejects single contributions.
type checker struct {
	owner      Owner
	check      Check
	rejections map[string]string
}

func (c checker) try(doc *document, contributions []Contribution) (text, rejection string, err error) {
	if text, err = doc.render(c.owner, contributions); err == nil {
		rejection, err = c.check(text)
	}
	return text, rejection, err
}

// bisect returns accepted and those candidates that can join them. It halves the candidates, because a mesh has
// thousands of pairs and Headscale spends a bcrypt on every request.
func (c checker) bisect(doc *document, accepted, candidates []Contribution) ([]Contribution, error) {
	all := slices.Concat(accepted, candidates)
	_, rejection, err := c.try(doc, all)
	switch {
	case err != nil || rejection == "" || len(candidates) == 0:
		return all, err
	case len(candidates) == 1:
		c.rejections[candidates[0].Source] = rejection
		return accepted, nil
	}
	half := len(candidates) / 2
	if accepted, err = c.bisect(doc, accepted, candidates[:half]); err != nil {
		return nil, err
	}
	return c.bisect(doc, accepted, candidates[half:])
}
