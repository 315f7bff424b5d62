package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"fullstep/internal/download"
	"fullstep/internal/input"
)

var (
	sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)
	blobPattern   = regexp.MustCompile(`^\w[\w-]{0,127}$`)
)

func (r *repository) address(file string) string {
	return fmt.Sprintf("%s/%s/resolve/%s/%s", r.endpoint, r.name, url.PathEscape(cmp.Or(r.commit, r.revision)), file)
}

// fetch is the getter that asks the hub. Its first answer fixes the commit for all later files.
func (r *repository) fetch(ctx context.Context, file string) (found bool, err error) {
	header, err := r.client.Head(ctx, r.address(file), r.token)
	if r.lacksFile(err) {
		if r.commit == "" {
			return false, nil
		}
		return false, r.noteAbsent(file)
	}
	if err != nil {
		return false, r.explain(file, err)
	}
	// Both of these become paths, so they are not taken on trust.
	commit := cmp.Or(r.commit, header.Get("X-Repo-Commit"))
	blob := strings.Trim(strings.TrimPrefix(cmp.Or(header.Get("X-Linked-Etag"), header.Get("Etag")), "W/"), `"`)
	if !commitPattern.MatchString(commit) || !blobPattern.MatchString(blob) {
		return false, fmt.Errorf("%s: the server gave no usable commit and checksum for %s; check HF_ENDPOINT and any proxy", r.name, file)
	}
	if r.commit == "" {
		if err := r.saveCommit(commit); err != nil {
			return false, err
		}
	}
	size, _ := strconv.ParseInt(cmp.Or(header.Get("X-Linked-Size"), header.Get("Content-Length")), 10, 64) // 0 is unknown
	return true, r.fetchBlob(ctx, file, blob, max(size, 0))
}

// probe is the getter that asks the hub what the cache does not know, and downloads nothing.
func (r *repository) probe(ctx context.Context, file string) (found bool, err error) {
	found, err = r.cached(file)
	if err == nil || r.offline {
		return found, nil
	}
	_, err = r.client.Head(ctx, r.address(file), r.token)
	if status, ok := errors.AsType[*download.StatusError](err); !ok || status.Code != http.StatusNotFound {
		return err == nil, err
	}
	if r.commit != "" && r.lacksFile(err) {
		_ = r.noteAbsent(file) // it only saves a request
	}
	return false, nil
}

// lacksFile reports whether err says that the repository exists and the file does not.
func (r *repository) lacksFile(err error) bool {
	status, ok := errors.AsType[*download.StatusError](err)
	if !ok || status.Code != http.StatusNotFound {
		return false
	}
	if code := status.Header.Get("X-Error-Code"); code != "" {
		return code == "EntryNotFound"
	}
	// Mirrors give no error code, but the repository exists if some file of it has come.
	return r.commit != "" && exists(r.snapshot())
}

func (r *repository) fetchBlob(ctx context.Context, file, blob string, size int64) error {
	wanted := download.File{Label: r.name + "/" + file, URL: r.address(file), Token: r.token, Path: r.path("blobs", blob), Size: size}
	if sha256Pattern.MatchString(blob) {
		wanted.SHA256 = blob
	} else if commitPattern.MatchString(blob) {
		wanted.GitSHA1 = blob
	}
	unlock, err := download.Lock(ctx, r.lockPath(blob), wanted.Label) // the lock that Python's client takes
	if err != nil {
		return err
	}
	defer unlock()
	if !exists(wanted.Path) {
		if err := r.client.Fetch(ctx, wanted); err != nil {
			return r.explain(file, err)
		}
	}
	return r.link(file, blob)
}

// explain turns the hub's refusals into what to do about them.
func (r *repository) explain(file string, err error) error {
	status, ok := errors.AsType[*download.StatusError](err)
	switch {
	case !ok:
		// The hub did not answer at all.
	case status.Code == http.StatusUnauthorized && r.anonymous:
		return input.Errorf("%s does not exist on the hub, or is private or gated (401); check the name, or unset HF_HUB_DISABLE_IMPLICIT_TOKEN so that a token is sent", r.name)
	case status.Code == http.StatusTooManyRequests:
		return fmt.Errorf("%s: the hub's rate limit is used up (429); run the command again in five minutes, or set HF_TOKEN for a higher limit", r.name)
	case status.Code == http.StatusUnauthorized && r.token == "":
		return input.Errorf("%s does not exist on the hub, or is private or gated (401); check the name, or set HF_TOKEN to a token that can read it", r.name)
	case status.Code == http.StatusUnauthorized:
		return input.Errorf("%s: the hub did not accept the token (401); check the name, and renew HF_TOKEN or the saved token", r.name)
	case status.Code == http.StatusForbidden:
		return input.Errorf("%s: access is refused (403); if it is gated, accept its terms on its hub page and set HF_TOKEN to a token of that account", r.name)
	case status.Code == http.StatusNotFound:
		return input.Errorf("%s at revision %s was not found on the hub, or has no %s (404); check the name and the revision", r.name, r.revision, file)
	}
	return fmt.Errorf("fetching %s: %w", r.name, err)
}
