//go:build browser

// Package console tests the web console in Chromium. It needs chromium and chromedriver:
//
//	go test -tags browser ./e2e/console
//
// With E2E_KEEP set to a folder, it leaves a screenshot of each page there.
package console

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/freeport"
)

func TestMain(m *testing.M) { harness.Main(m) }

// browser is a WebDriver session.
type browser struct {
	t   *testing.T
	url string
}

type object = map[string]any

// openBrowser resolves every name to this machine, and so reaches no other.
func openBrowser(t *testing.T) *browser {
	port := freeport.Block(t, 1)
	require.NoError(t, harness.Command(t, "chromedriver", fmt.Sprint("--port=", port)).Start())
	b := &browser{t, fmt.Sprint("http://127.0.0.1:", port)}
	harness.Eventually(t, "chromedriver", func() error { return b.try("GET /status", nil, nil) })
	var session struct{ SessionID string }
	b.do("POST /session", object{"capabilities": object{"alwaysMatch": object{"unhandledPromptBehavior": "accept", "goog:chromeOptions": object{"args": []string{
		"--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server", "--window-size=1280,1000", "--host-resolver-rules=MAP *.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}}}}}, &session)
	b.url += "/session/" + session.SessionID
	t.Cleanup(func() { b.do("DELETE ", nil, nil) })
	return b
}

func (b *browser) try(command string, body, into any) error {
	method, path, _ := strings.Cut(command, " ")
	var data []byte
	if body != nil {
		data, _ = json.Marshal(body)
	}
	request, _ := http.NewRequest(method, b.url+path, bytes.NewReader(data))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct{ Value json.RawMessage }
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || response.StatusCode != http.StatusOK {
		return errors.Join(err, fmt.Errorf("%s: %.300s", command, answer.Value))
	}
	if into == nil {
		return nil
	}
	return json.Unmarshal(answer.Value, into)
}

func (b *browser) do(command string, body, into any) {
	b.t.Helper()
	require.NoError(b.t, b.try(command, body, into))
}

func (b *browser) open(url string) { b.do("POST /url", object{"url": url}, nil) }

// evaluate returns the value of a JavaScript expression, or of the promise that it gives.
func (b *browser) evaluate(expression string) (value any) {
	b.do("POST /execute/sync", object{"script": "return " + expression, "args": []any{}}, &value)
	return value
}

// await waits until the page's text matches a pattern.
func (b *browser) await(pattern string) {
	b.t.Helper()
	harness.Eventually(b.t, pattern, func() error {
		if text := b.evaluate("document.body.innerText").(string); !regexp.MustCompile("(?s)" + pattern).MatchString(text) {
			return fmt.Errorf("the page says:\n%.3000s", text)
		}
		return nil
	})
}

// use clicks on or types into an element, which the page may be redrawing.
func (b *browser) use(xpath, action string, body object) {
	b.t.Helper()
	harness.Eventually(b.t, xpath, func() error {
		var found map[string]string
		err := b.try("POST /element", object{"using": "xpath", "value": xpath}, &found)
		for _, id := range found {
			err = b.try("POST /element/"+id+"/"+action, body, nil)
		}
		return err
	})
}

func (b *browser) click(text string) {
	b.t.Helper()
	b.use(fmt.Sprintf("//*[self::a or self::button][.=%q]", text), "click", object{})
}

func (b *browser) enter(label, text string) {
	b.t.Helper()
	b.use(fmt.Sprintf("//input[@aria-label=%q]", label), "value", object{"text": text})
}

func (b *browser) screenshot(name string) {
	if dir := os.Getenv("E2E_KEEP"); dir != "" {
		var image []byte
		b.do("GET /screenshot", nil, &image)
		require.NoError(b.t, os.WriteFile(filepath.Join(dir, name+".png"), image, 0o600))
	}
}
