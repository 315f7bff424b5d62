package plugin

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/gomlx/go-xla/pkg/installer"
)

var packageInfo = installer.GetPipInfo

// locate asks the registry where a wheel is. The registry is trusted for nothing but the address.
func locate(ctx context.Context, w wheel) (string, error) {
	var info *installer.PipPackageInfo
	err := client.Retry(ctx, func(ctx context.Context) (err error) {
		info, err = lookUp(ctx, w.name)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("looking up %s: %w", w.name, err)
	}
	for _, release := range info.Releases[w.version] {
		if release.Digests["sha256"] == w.digest() {
			return absolute(release.URL, w.name)
		}
	}
	return "", fmt.Errorf("the registry lists no %s %s with SHA-256 %s", w.name, w.version, w.digest())
}

// lookUp lets a context end the wait for GetPipInfo, which has no time limit of its own.
func lookUp(ctx context.Context, name string) (*installer.PipPackageInfo, error) {
	type answer struct {
		info *installer.PipPackageInfo
		err  error
	}
	answers := make(chan answer, 1)
	ask := packageInfo // read here, since the goroutine may outlive a test that replaces it
	go func() {
		info, err := ask(name)
		answers <- answer{info, err}
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case a := <-answers:
		return a.info, a.err
	}
}

// absolute resolves the relative links that mirrors give, against the page that listed them.
func absolute(link, name string) (string, error) {
	target, err := url.Parse(link)
	if err != nil || target.IsAbs() {
		return link, err
	}
	// go-xla does not export that page's address, but quotes it when refusing a name that cannot
	// be part of one. No request is made.
	const impossible = "\x00"
	_, err = installer.GetPipInfo(impossible)
	refusal, ok := errors.AsType[*url.Error](err)
	if !ok {
		return "", fmt.Errorf("cannot resolve the registry's relative link %q", link)
	}
	page, err := url.Parse(strings.Replace(refusal.URL, impossible, name, 1))
	if err != nil {
		return "", err
	}
	return page.ResolveReference(target).String(), nil
}
