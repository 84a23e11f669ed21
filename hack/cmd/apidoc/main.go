// Command apidoc writes an API reference in Markdown for the CRDs under the folders that it is given.
//
// It reads CRDs, not Go types, so that the reference says what the API server enforces.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

type crd = apiextensionsv1.CustomResourceDefinition

func main() {
	output := flag.String("o", "docs/api.md", "file to write")
	flag.Parse()
	if err := run(*output, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "apidoc:", err)
		os.Exit(1)
	}
}

func run(output string, folders []string) error {
	var crds []crd
	for _, folder := range folders {
		err := filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".yaml" {
				return err
			}
			found, err := readCRDs(path)
			crds = append(crds, found...)
			return err
		})
		if err != nil {
			return err
		}
	}
	if len(crds) == 0 {
		return fmt.Errorf("no CRDs under %q: name the folders that hold them", folders)
	}
	slices.SortFunc(crds, func(a, b crd) int { return cmp.Compare(a.Spec.Names.Kind, b.Spec.Names.Kind) })
	if err := os.MkdirAll(filepath.Dir(output), 0o755); err != nil {
		return err
	}
	return os.WriteFile(output, []byte(render(crds)), 0o644)
}

// readCRDs passes over the kustomizations and patches that share a folder with the CRDs.
func readCRDs(path string) ([]crd, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	var crds []crd
	for decoder := yaml.NewYAMLToJSONDecoder(file); ; {
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return crds, nil
		} else if err != nil {
			return nil, fmt.Errorf("reading %s: %w", path, err)
		}
		// A JSON patch is a list.
		if !bytes.HasPrefix(document, []byte("{")) {
			continue
		}
		var c crd
		if err := json.Unmarshal(document, &c); err != nil {
			return nil, fmt.Errorf("reading %s: %w", path, err)
		}
		if c.Kind == "CustomResourceDefinition" && c.Spec.Names.Kind != "" {
			crds = append(crds, c)
		}
	}
}
