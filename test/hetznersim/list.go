package hetznersim

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	defaultPerPage = 25
	maxPerPage     = 50
)

type pagination struct {
	Page         int  `json:"page"`
	PerPage      int  `json:"per_page"`
	PreviousPage *int `json:"previous_page"`
	NextPage     *int `json:"next_page"`
	LastPage     int  `json:"last_page"`
	TotalEntries int  `json:"total_entries"`
}

// page counts offsets into the present list, so an item can be missed or seen
// twice when the list changes between two pages.
func page[S ~[]T, T, W any](query url.Values, key string, items S, wire func(T) W) (reply, error) {
	number, numberErr := positiveParam(query, "page", 1)
	size, sizeErr := positiveParam(query, "per_page", defaultPerPage)
	if err := cmp.Or(numberErr, sizeErr); err != nil {
		return reply{}, err
	}
	size = min(size, maxPerPage)
	p := pagination{
		Page: number, PerPage: size, PreviousPage: orNull(number - 1),
		LastPage: max(1, (len(items)+size-1)/size), TotalEntries: len(items),
	}
	if number < p.LastPage {
		p.NextPage = new(number + 1)
	}
	from := min((number-1)*size, len(items))
	return okReply(envelope{key: convert(items[from:min(from+size, len(items))], wire), "meta": envelope{"pagination": p}})
}

func positiveParam(query url.Values, name string, fallback int) (int, error) {
	if !query.Has(name) {
		return fallback, nil
	}
	n, err := strconv.ParseInt(query.Get(name), 10, 32)
	if err != nil || n < 1 {
		return 0, invalid(name, "%s must be a positive integer", name)
	}
	return int(n), nil
}

// allows reports whether a filter parameter is absent or lists the value.
func allows(query url.Values, name, value string) bool {
	return !query.Has(name) || slices.Contains(query[name], value)
}

type orders[T any] map[string]func(a, b T) int

func sortBy[S ~[]T, T any](query url.Values, items S, known orders[T]) error {
	for _, term := range slices.Backward(query["sort"]) {
		field, direction, _ := strings.Cut(term, ":")
		compare := known[field]
		switch {
		case compare != nil && (direction == "" || direction == "asc"):
			slices.SortStableFunc(items, compare)
		case compare != nil && direction == "desc":
			slices.SortStableFunc(items, func(a, b T) int { return compare(b, a) })
		default:
			return invalid("sort", "cannot sort by %q", term)
		}
	}
	return nil
}
