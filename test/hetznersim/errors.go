package hetznersim

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// apiError is a refusal by either API.
type apiError struct {
	status  int
	code    string
	message string
	// field is the input at fault, and missing says that it was left out.
	field   string
	missing bool
	// limit names the Cloud quota, and maxRequests is Robot's hourly limit.
	limit       string
	maxRequests int
}

func (e *apiError) Error() string { return e.message + " (" + e.code + ")" }

// statuses holds every code that does not come with 422.
var statuses = map[string]int{
	"json_error":                  400,
	"unauthorized":                401,
	"forbidden":                   403,
	"maintenance":                 403,
	"resource_limit_exceeded":     403,
	"not_found":                   404,
	"firewall_resource_not_found": 404,
	"method_not_allowed":          405,
	"uniqueness_error":            409,
	"conflict":                    409,
	"deprecated_api_endpoint":     410,
	"resource_unavailable":        412,
	"source_port_already_used":    412,
	"primary_ip_version_mismatch": 412,
	"locked":                      423,
	"protected":                   423,
	"rate_limit_exceeded":         429,
	"server_error":                500,
	"bad_gateway":                 502,
	"unavailable":                 503,
	"timeout":                     504,

	"INVALID_INPUT":          400,
	"UNAUTHORIZED":           401,
	"RATE_LIMIT_EXCEEDED":    403,
	"NOT_FOUND":              404,
	"SERVER_NOT_FOUND":       404,
	"RESET_NOT_AVAILABLE":    404,
	"BOOT_NOT_AVAILABLE":     404,
	"METHOD_NOT_ALLOWED":     405,
	"CONFLICT":               409,
	"RESET_MANUAL_ACTIVE":    409,
	"BOOT_ALREADY_ENABLED":   409,
	"BOOT_BLOCKED":           409,
	"KEY_ALREADY_EXISTS":     409,
	"INTERNAL_ERROR":         500,
	"RESET_FAILED":           500,
	"BOOT_ACTIVATION_FAILED": 500,
	"KEY_CREATE_FAILED":      500,
	"SERVICE_UNAVAILABLE":    503,
}

func newError(code, message string) *apiError {
	status, known := statuses[code]
	if !known {
		status = http.StatusUnprocessableEntity
	}
	return &apiError{status: status, code: code, message: message}
}

func refuse(code, format string, args ...any) error {
	return newError(code, fmt.Sprintf(format, args...))
}

func invalid(field, format string, args ...any) error {
	e := newError("invalid_input", fmt.Sprintf(format, args...))
	e.field = field
	return e
}

func notUnique(kind, field string) error {
	e := newError("uniqueness_error", fmt.Sprintf("%s %s is already used", kind, field))
	e.field = field
	return e
}

func notFound(kind string) error { return refuse("not_found", "%s not found", kind) }

// withinLimit refuses a total above the limit, unless the limit is zero.
func withinLimit(name string, total, limit int) error {
	if limit == 0 || total <= limit {
		return nil
	}
	e := newError("resource_limit_exceeded", strings.NewReplacer("primary_ip", "Primary IP", "_", " ").Replace(name)+" limit exceeded")
	e.limit = name + "_limit"
	return e
}

func oneOf(field, value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return invalid(field, "%s must be one of %s", field, strings.Join(allowed, ", "))
}

func between(field string, value, low, high int) error {
	if value >= low && value <= high {
		return nil
	}
	return invalid(field, "%s must be between %d and %d", field, low, high)
}
