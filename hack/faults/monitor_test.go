//go:build unix

package faults

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	shippedRules     = "../../docs/monitoring/alerts.yaml"
	shippedDashboard = "../../docs/monitoring/dashboard.json"
)

// prometheusTool returns the path of promtool or prometheus. Without them the test skips, except under CI=true.
func prometheusTool(t *testing.T, name string) string {
	var complaint strings.Builder
	script := exec.CommandContext(t.Context(), "../scripts/prometheus.sh")
	script.Stderr = &complaint
	dir, err := script.Output()
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip(complaint.String())
	} else if err != nil {
		t.Fatalf("%v: %s", err, &complaint)
	}
	return filepath.Join(strings.TrimSpace(string(dir)), name)
}

// monitor is a real Prometheus with the shipped rules. It scrapes one registry for each job.
type monitor struct {
	jobs    map[string]*prometheus.Registry
	address string
}

func startMonitor(t *testing.T, jobs ...string) *monitor {
	binary, dir := prometheusTool(t, "prometheus"), t.TempDir()
	rules, err := filepath.Abs(shippedRules)
	must(t, err)
	m, mux := &monitor{jobs: map[string]*prometheus.Registry{}}, http.NewServeMux()
	pages := httptest.NewServer(mux)
	t.Cleanup(pages.Close)
	config := fmt.Sprintf("global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [%q]\nscrape_configs:\n", rules)
	for n, job := range jobs {
		path := fmt.Sprint("/", n)
		m.jobs[job] = prometheus.NewPedanticRegistry()
		mux.Handle(path, promhttp.HandlerFor(m.jobs[job], promhttp.HandlerOpts{}))
		config += fmt.Sprintf("- {job_name: %q, metrics_path: %s, static_configs: [{targets: [%q]}]}\n", job, path, pages.Listener.Addr())
	}
	must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))

	// The shell ends Prometheus when its input closes, which it also does if the test is killed.
	shell := exec.Command("sh", "-c", `"$@" & exec 2>&-; read _; kill -KILL $!; wait`, "sh",
		binary, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0")
	shell.Dir = dir
	input, err := shell.StdinPipe()
	must(t, err)
	log, err := shell.StderrPipe()
	must(t, err)
	must(t, shell.Start())
	t.Cleanup(func() {
		must(t, errors.Join(input.Close(), shell.Wait()))
		http.DefaultClient.CloseIdleConnections()
	})
	var said strings.Builder
	listening := regexp.MustCompile(`msg="Listening on".* address=(\S+)`)
	for lines := bufio.NewScanner(log); m.address == ""; said.WriteString(lines.Text() + "\n") {
		if !lines.Scan() {
			t.Fatalf("Prometheus did not start:\n%s", &said)
		}
		if found := listening.FindStringSubmatch(lines.Text()); found != nil {
			m.address = found[1]
		}
	}
	go func() { _, _ = io.Copy(io.Discard, log) }() // It ends with Prometheus.
	return m
}

// get decodes the data of a reply of Prometheus's API.
func get[T any](m *monitor, path string) (data T, _ error) {
	response, err := http.Get("http://" + m.address + "/api/v1/" + path)
	if err != nil {
		return data, err
	}
	body, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil || response.StatusCode != http.StatusOK {
		return data, errors.Join(err, fmt.Errorf("%s: %s", response.Status, body))
	}
	var reply struct{ Data T }
	err = json.Unmarshal(body, &reply)
	return reply.Data, err
}

type series struct{ Metric map[string]string }

func (m *monitor) query(expression string) ([]series, error) {
	data, err := get[struct{ Result []series }](m, "query?query="+url.QueryEscape(expression))
	return data.Result, err
}

// await waits until an expression has a result.
func (m *monitor) await(t *testing.T, format string, args ...any) {
	t.Helper()
	expression := fmt.Sprintf(format, args...)
	must(t, await(t.Context(), patience, func() error {
		found, err := m.query(expression)
		if err == nil && len(found) == 0 {
			err = fmt.Errorf("nothing matches %s", expression)
		}
		return err
	}))
}

// watch has a job scrape the collectors, and waits until the rules have been evaluated on that.
func (m *monitor) watch(t *testing.T, job string, collectors ...prometheus.Collector) {
	t.Helper()
	m.jobs[job].MustRegister(collectors...)
	t.Cleanup(func() {
		for _, c := range collectors {
			m.jobs[job].Unregister(c)
		}
	})
	m.await(t, `count_over_time((scrape_samples_scraped{job=%q} > 0)[1m:1s]) >= 3`, job)
}

// expectQuiet fails if the condition of any alert has ever held for a job.
func (m *monitor) expectQuiet(t *testing.T, job string) {
	t.Helper()
	found, err := m.query(fmt.Sprintf(`max_over_time(ALERTS{job=%q}[1h])`, job))
	if must(t, err); len(found) > 0 {
		t.Errorf("with no fault, these were pending or firing: %v", found)
	}
}

// alerts returns the names of the rules that Prometheus has loaded, and fails if it could not evaluate one.
func (m *monitor) alerts(t *testing.T) (names []string) {
	type rule struct{ Name, Health, LastError string }
	data, err := get[struct{ Groups []struct{ Rules []rule } }](m, "rules")
	must(t, err)
	for _, group := range data.Groups {
		for _, r := range group.Rules {
			if names = append(names, r.Name); r.Health != "ok" {
				t.Errorf("%s is %s: %s", r.Name, r.Health, r.LastError)
			}
		}
	}
	slices.Sort(names)
	return names
}
