// Package mutation shows that the tests of the promises can fail. It breaks the
// engine in one place at a time, through go's -overlay, and expects a named test
// to notice.
package mutation

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var mutate = flag.Bool("mutate", false, "build and test each broken engine (a few minutes)")

type mutation struct {
	name, file, from, to string
	caughtBy             string // package and test
}

// hangs ends the name of a mutation that is meant to deadlock. For any other, a test
// that times out has caught nothing: it may only have been slow.
const hangs = ", and hangs"

// Without -mutate, this only checks that each mutation still applies.
func TestEachMutationIsCaught(t *testing.T) {
	root, err := filepath.Abs("../../..")
	require.NoError(t, err)
	for _, m := range slices.Concat(promiseMutations, overloadMutations, bookingMutations, operatingMutations, batchMutations) {
		t.Run(m.name, func(t *testing.T) {
			path := filepath.Join(root, m.file)
			source, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, 1, strings.Count(string(source), m.from), "the text to break must occur once in %s", m.file)
			if !*mutate {
				return
			}
			pkg, test, _ := strings.Cut(m.caughtBy, " ")
			replace := withoutOtherTests(t, filepath.Join(root, pkg), test)
			replace[path] = write(t, "broken.go", []byte(strings.Replace(string(source), m.from, m.to, 1)))
			overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
			require.NoError(t, err)

			timeout, failure := "3m", `--- FAIL`
			if strings.HasSuffix(m.name, hangs) {
				timeout, failure = "10s", `panic: (test timed out|deadlock)`
			}
			cmd := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-failfast", "-timeout="+timeout,
				"-overlay", write(t, "overlay.json", overlay), "-run", "^"+test, "./"+pkg)
			cmd.Dir = root
			output, err := cmd.CombinedOutput()
			require.Error(t, err, "%s passes", m.caughtBy)
			require.Regexp(t, failure, string(output), "it failed for another reason")
		})
	}
}

var testFunction = regexp.MustCompile(`(?m)^func (Test|Example|Fuzz|Benchmark)\w*\(`)

// withoutOtherTests gives a package's other tests the blank name, so that they are not
// compiled. Each pair of key and value types that they use would cost a second.
func withoutOtherTests(t *testing.T, dir, test string) (replace map[string]string) {
	test, _, _ = strings.Cut(test, "/")
	paths, err := filepath.Glob(filepath.Join(dir, "*_test.go"))
	require.NoError(t, err)
	replace = map[string]string{}
	for _, path := range paths {
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		replace[path] = write(t, "blank_test.go", []byte(testFunction.ReplaceAllStringFunc(string(source), func(head string) string {
			if strings.HasPrefix(head, "func "+test) || head == "func TestMain(" {
				return head
			}
			return "func _("
		})))
	}
	return replace
}

func write(t *testing.T, name string, content []byte) (path string) {
	path = filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}
