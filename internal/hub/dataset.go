package hub

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"fullstep/internal/disk"
	"fullstep/internal/download"
	"fullstep/internal/input"
)

// NamesDataSet reports whether a flag's value can only be meant as OWNER/NAME, with any :CONFIG and :SPLIT.
func NamesDataSet(value string) bool {
	name, _, _ := strings.Cut(value, ":")
	owner, _, owned := strings.Cut(name, "/")
	return owned && validName(name) && !exists(value) && !exists(owner)
}

// "--" separates owner from name in the cache, so a name with it could pass for another.
func validName(name string) bool {
	return namePattern.MatchString(name) && !strings.Contains(name, "--") && !strings.Contains(name, "..")
}

// ResolveDataSet returns a folder with the hub's Parquet files of one split. Like a model, a data set
// that is in the cache is never asked for again.
func ResolveDataSet(ctx context.Context, value string) (dir string, err error) {
	settings, err := readSettings()
	if err != nil {
		return "", err
	}
	selectors := strings.Split(value, ":")
	r := &repository{settings: settings, name: selectors[0], revision: "main"}
	root := filepath.Join(settings.cache, ".fullstep", "datasets--"+strings.ReplaceAll(r.name, "/", "--"))
	api := settings.endpoint + "/api/datasets/" + r.name + "/parquet"
	fetch := func(address, path string) error {
		if exists(path) {
			return nil
		}
		if settings.offline {
			return input.Errorf("there is no file %s, and no such data set in the cache while HF_HUB_OFFLINE is set; check the path, or unset that", value)
		}
		unlock, err := download.Lock(ctx, root+".lock", r.name)
		if err != nil {
			return err
		}
		defer unlock()
		if !exists(path) {
			err = settings.client.Fetch(ctx, download.File{Label: r.name, URL: address, Token: settings.token, Path: path})
		}
		if err != nil && !errors.Is(err, context.Canceled) {
			return fmt.Errorf("there is no file %s. Taken as a data set's name: %w", value, r.explain("Parquet files", err))
		}
		return err
	}
	var listed map[string]map[string][]string // the shards' addresses, by config and split
	if err := fetch(api, filepath.Join(root, "splits.json")); err != nil {
		return "", err
	}
	if err := disk.ReadJSON(filepath.Join(root, "splits.json"), &listed); err != nil {
		return "", err
	}
	config, split, err := chooseSplit(r.name, listed, selectors[1:])
	if err != nil {
		return "", err
	}
	isPartial := func(address string) bool { return strings.Contains(address, "/partial-") }
	if strings.HasPrefix(split, "partial-") || slices.ContainsFunc(listed[config][split], isPartial) {
		return "", input.Errorf("the hub has only the start of %s as Parquet; download its own files, and name those", value)
	}
	// The addresses and paths are made here, so that the listing can send neither the token nor a file elsewhere.
	part := url.PathEscape(config) + "/" + url.PathEscape(split)
	dir = filepath.Join(root, "split--"+url.QueryEscape(config+"--"+split))
	for shard := range listed[config][split] {
		address := fmt.Sprintf("%s/%s/%d.parquet", api, part, shard)
		path := filepath.Join(dir, fmt.Sprintf("%05d.parquet", shard))
		if err := fetch(address, path); err != nil {
			return "", err
		}
	}
	return dir, nil
}

// chooseSplit never guesses: training on a test split would go unnoticed.
func chooseSplit(name string, listed map[string]map[string][]string, selectors []string) (config, split string, err error) {
	var all []string
	matches := 0
	for _, c := range slices.Sorted(maps.Keys(listed)) {
		for _, s := range slices.Sorted(maps.Keys(listed[c])) {
			all = append(all, name+":"+c+":"+s)
			if !slices.ContainsFunc(selectors, func(selector string) bool { return selector != c && selector != s }) {
				config = c
				split = s
				matches++
			}
		}
	}
	if matches != 1 {
		return "", "", input.Errorf("%s has %d splits that fit; name one of %s", name, matches, strings.Join(all[:min(len(all), 20)], ", "))
	}
	return config, split, nil
}
