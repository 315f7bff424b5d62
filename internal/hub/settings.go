package hub

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"fullstep/internal/charset"
	"fullstep/internal/download"
	"fullstep/internal/input"
)

// settings are the environment variables of Python's client, with the same meanings.
type settings struct {
	cache, endpoint, token string
	offline                bool
	anonymous              bool // no token is to be sent
	client                 download.Client
}

var defaultClient = download.Default()

func readSettings() (settings, error) {
	// The client uses ~/.cache on every system, so os.UserCacheDir would miss it on macOS.
	home := cmp.Or(os.Getenv("HF_HOME"), filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), "~/.cache"), "huggingface"))
	s := settings{
		cache:    expandHome(cmp.Or(os.Getenv("HF_HUB_CACHE"), os.Getenv("HUGGINGFACE_HUB_CACHE"), filepath.Join(home, "hub"))),
		endpoint: strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		token:    strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN"))),
		offline:  isOn("HF_HUB_OFFLINE"),
		client:   defaultClient,
	}
	if strings.HasPrefix(s.cache, "~") {
		return s, input.Errorf("there is no home folder to keep models in; set HF_HOME to a folder")
	}
	if address, err := url.Parse(s.endpoint); err != nil || address.Host == "" || !strings.HasPrefix(address.Scheme, "http") {
		return s, input.Errorf("HF_ENDPOINT is not a web address; unset it, or write it like https://huggingface.co")
	}
	s.anonymous = isOn("HF_HUB_DISABLE_IMPLICIT_TOKEN")
	if s.anonymous {
		s.token = ""
	} else if s.token == "" {
		path := expandHome(cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(home, "token")))
		stored, _ := os.ReadFile(path) // most users have no such file, and need none
		text, err := charset.Decode(path, stored)
		if err != nil {
			return s, err
		}
		s.token = strings.TrimSpace(string(text))
	}
	if seconds, err := strconv.Atoi(os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT")); err == nil && seconds > 0 {
		s.client.Stall = time.Duration(min(seconds, 86400)) * time.Second
	}
	return s, nil
}

func isOn(variable string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(os.Getenv(variable)))
}

func expandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return filepath.Join(home, path[1:])
	}
	return path
}
