// Package browser drives a page in headless Chromium, which can reach only loopback.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"
)

// patience is how long a page may take to show what a test waits for.
const patience = 90 * time.Second

const (
	screenWidth = 1280
	phoneWidth  = 390
)

// Enter is that key, for [Tab.Type].
const Enter = kb.Enter

// Tab is one tab of a browser of its own. The test fails if its page throws, or breaks its content policy.
type Tab struct {
	t   *testing.T
	ctx context.Context

	mutex  sync.Mutex
	faults []string
}

// Open starts the browser at an address.
func Open(t *testing.T, address string) *Tab {
	t.Helper()
	tab := &Tab{t: t}
	allocator, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.IgnoreCertErrors, chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience))...)
	t.Cleanup(stop)
	var closeTab func()
	tab.ctx, closeTab = chromedp.NewContext(allocator, chromedp.WithListener(tab.hear), chromedp.WithErrorf(func(string, ...any) {}))
	t.Cleanup(func() {
		closeTab()
		tab.mutex.Lock()
		defer tab.mutex.Unlock()
		require.Empty(t, tab.faults)
	})
	require.NoError(t, chromedp.Do(tab.ctx, chromedp.EmulateViewport(screenWidth, 800)), "the tests of the page need Chromium or Chrome")
	tab.Go(address)
	return tab
}

func (tab *Tab) hear(event any) {
	tab.mutex.Lock()
	defer tab.mutex.Unlock()
	switch event := event.(type) {
	case *runtime.EventExceptionThrown:
		tab.faults = append(tab.faults, event.ExceptionDetails.Text+" "+event.ExceptionDetails.Exception.Description)
	case *log.EventEntryAdded:
		if event.Entry.Source == log.EntrySourceSecurity {
			tab.faults = append(tab.faults, event.Entry.Text)
		}
	}
}

func (tab *Tab) resize(width int64) {
	tab.t.Helper()
	require.NoError(tab.t, chromedp.Do(tab.ctx, chromedp.EmulateViewport(width, 800)))
}

// Go loads an address afresh, as someone does who was sent the link.
func (tab *Tab) Go(address string) {
	tab.t.Helper()
	require.NoError(tab.t, chromedp.Do(tab.ctx, chromedp.Navigate("about:blank"), chromedp.Navigate(address)))
}

// Eval returns the value of an expression, as text.
func (tab *Tab) Eval(expression string) string {
	tab.t.Helper()
	value, err := chromedp.Run(tab.ctx, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
	require.NoError(tab.t, err)
	return value
}

// awaiting is a promise of the first element that matches a selector and holds a text, in a view that is drawn.
const awaiting = `new Promise((found, failed) => {
	const [selector, text] = %s;
	const look = () => {
		const element = [...document.querySelectorAll(selector)].find((e) => e.textContent.includes(text));
		if (element && !document.querySelector("[aria-busy=true]")) found(element);
	};
	new MutationObserver(look).observe(document, {subtree: true, childList: true, attributes: true});
	setTimeout(() => failed(new Error("no " + selector + " holds " + text + " in:\n" + document.body.innerText)), %d);
	look();
})`

func element(selector, text string) string {
	wanted, _ := json.Marshal([]string{selector, text})
	return fmt.Sprintf(awaiting, wanted, patience.Milliseconds())
}

// Await waits for an element that holds text, and returns all of its text.
func (tab *Tab) Await(selector, text string) string {
	tab.t.Helper()
	return tab.Eval("(await " + element(selector, text) + ").textContent")
}

// Click waits for an element that holds text, and clicks it.
func (tab *Tab) Click(selector, text string) {
	tab.t.Helper()
	tab.Eval("(await " + element(selector, text) + ").click()")
}

// Type presses keys. A key's text goes with its press, as from a keyboard, so that the page can keep it from being typed.
func (tab *Tab) Type(keys string) {
	tab.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		press := *events[0]
		release := *events[len(events)-1]
		press.Text = string(key)
		for _, event := range []input.DispatchKeyEventParams{press, release} {
			_, err := chromedp.Call(tab.ctx, input.DispatchKeyEvent, event)
			require.NoError(tab.t, err)
		}
	}
}

// Screenshot saves the whole page as NAME.png, and at a phone's width as NAME-phone.png, in the folder
// that go test -artifacts keeps. The page must fit both.
func (tab *Tab) Screenshot(name string) {
	tab.t.Helper()
	tab.screenshot(name+"-phone", phoneWidth)
	tab.screenshot(name, screenWidth)
}

func (tab *Tab) screenshot(name string, width int64) {
	tab.t.Helper()
	tab.resize(width)
	require.Equal(tab.t, "true", tab.Eval("document.documentElement.scrollWidth <= innerWidth"), "%s is wider than its window", name)
	picture, err := chromedp.Run(tab.ctx, chromedp.FullScreenshot(100))
	require.NoError(tab.t, err)
	require.NoError(tab.t, os.WriteFile(filepath.Join(tab.t.ArtifactDir(), name+".png"), picture, 0o644))
}
