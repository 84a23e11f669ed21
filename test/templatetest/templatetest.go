// Package templatetest renders templates for tests.
package templatetest

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cluster-api/cmd/clusterctl/client/yamlprocessor"
	utilyaml "sigs.k8s.io/cluster-api/util/yaml"
)

// Generate returns the objects of a template, as clusterctl's own processor renders it.
func Generate(tb testing.TB, template string, variables map[string]string) []unstructured.Unstructured {
	tb.Helper()
	text, err := os.ReadFile(template)
	require.NoError(tb, err)
	text, err = yamlprocessor.NewSimpleProcessor().Process(text, func(name string) (string, error) {
		if value, set := variables[name]; set {
			return value, nil
		}
		return "", errors.New("not set")
	})
	require.NoError(tb, err)
	objects, err := utilyaml.ToUnstructured(text)
	require.NoError(tb, err)
	require.NotEmpty(tb, objects)
	return objects
}
