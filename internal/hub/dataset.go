package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"fullstep/internal/disk"
	"fullstep/internal/download"
	"fullstep/internal/input"
)

// NamesDataSet reports whether a flag's value can only be meant as OWNER/NAME, with any @REVISION, :CONFIG and :SPLIT.
func NamesDataSet(value string) bool {
	name, _, _ := strings.Cut(value, ":")
	name, _, _ = strings.Cut(name, "@")
	owner, _, owned := strings.Cut(name, "/")
	return owned && validName(name) && !exists(value) && !exists(owner)
}

// "--" separates owner from name in the cache, so a name with it could pass for another.
func validName(name string) bool {
	return namePattern.MatchString(name) && !strings.Contains(name, "--") && !strings.Contains(name, "..")
}

// A dataSet is one revision of a data set, on the hub and in the cache.
type dataSet struct {
	*repository
	value string // as the user wrote it
	root  string // its folder in the cache
}

// splits has the addresses of the shards, by config and split.
type splits map[string]map[string][]string

// ResolveDataSet returns a folder with the hub's Parquet files of one split. Like a model, a data set
// that is in the cache is never asked for again.
func ResolveDataSet(ctx context.Context, value string) (dir string, err error) {
	selectors := strings.Split(value, ":")
	r, err := newRepository(selectors[0])
	if err != nil {
		return "", err
	}
	d := dataSet{r, value, filepath.Join(r.cache, ".fullstep", "datasets--"+strings.ReplaceAll(r.name, "/", "--"))}
	list := d.listConverted
	if r.revision != "main" {
		d.root += "@" + url.QueryEscape(r.revision)
		list = d.listRevision
	}
	listed, err := list(ctx)
	if err != nil {
		return "", err
	}
	config, split, err := chooseSplit(selectors[0], listed, selectors[1:])
	if err != nil {
		return "", err
	}
	isPartial := func(address string) bool { return strings.Contains(address, "/partial-") }
	if strings.HasPrefix(split, "partial-") || slices.ContainsFunc(listed[config][split], isPartial) {
		return "", input.Errorf("the hub has only the start of %s as Parquet; download its own files, and name those", value)
	}
	// The addresses and paths are made here, so that the listing can send neither the token nor a file elsewhere.
	dir = filepath.Join(d.root, "split--"+url.QueryEscape(config+"--"+split))
	for shard, address := range listed[config][split] {
		if r.revision == "main" {
			address = fmt.Sprintf("%s/parquet/%s/%s/%d.parquet", d.api(), url.PathEscape(config), url.PathEscape(split), shard)
		}
		if err := d.fetchChecked(ctx, address, filepath.Join(dir, fmt.Sprintf("%05d.parquet", shard)), isParquet); err != nil {
			return "", err
		}
	}
	return dir, nil
}

func (d dataSet) api() string { return d.endpoint + "/api/datasets/" + d.name }

// listConverted lists the hub's own conversion to Parquet, which it makes only of the main branch.
func (d dataSet) listConverted(ctx context.Context) (listed splits, err error) {
	err = d.fetchChecked(ctx, d.api()+"/parquet", filepath.Join(d.root, "splits.json"), func(path string) bool {
		listed = nil
		return disk.ReadJSON(path, &listed) == nil && len(listed) > 0
	})
	return listed, err
}

// parquetLayout matches CONFIG/SPLIT-00000-of-00002.parquet, as push_to_hub writes, and CONFIG/SPLIT/0000.parquet, as the hub does.
var parquetLayout = regexp.MustCompile(`^(\w[\w.-]*)/(\w[\w.-]*?)(?:-\d{5}-of-\d{5}[\w-]*|/\d+)\.parquet$`)

// listRevision lists the Parquet files that the repository itself has at the revision.
func (d dataSet) listRevision(ctx context.Context) (splits, error) {
	var info struct {
		Commit string `json:"sha"`
		Files  []struct {
			Name string `json:"rfilename"`
		} `json:"siblings"`
	}
	err := d.fetchChecked(ctx, d.api()+"/revision/"+url.PathEscape(d.revision), filepath.Join(d.root, "files.json"), func(path string) bool {
		return disk.ReadJSON(path, &info) == nil && commitPattern.MatchString(info.Commit)
	})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, file := range info.Files {
		names = append(names, file.Name)
	}
	slices.Sort(names)
	listed := splits{}
	for _, name := range names {
		match := parquetLayout.FindStringSubmatch(name)
		if match == nil {
			continue
		}
		config, split := match[1], match[2]
		if config == "data" { // the folder of the config that has no name
			config = "default"
		}
		if listed[config] == nil {
			listed[config] = map[string][]string{}
		}
		address := fmt.Sprintf("%s/datasets/%s/resolve/%s/%s", d.endpoint, d.name, info.Commit, name)
		listed[config][split] = append(listed[config][split], address)
	}
	if len(listed) == 0 {
		return nil, input.Errorf("%s has no files such as data/train-00000-of-00001.parquet at revision %s; leave out the revision, or download its files and name those", d.name, d.revision)
	}
	return listed, nil
}

func isParquet(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }() // only read from
	var magic [4]byte
	_, err = io.ReadFull(file, magic[:])
	return err == nil && string(magic[:]) == "PAR1"
}

// fetchChecked downloads a file unless a valid one is there. These have no checksums, so a proxy's
// page in place of one would otherwise stay in the cache for good.
func (d dataSet) fetchChecked(ctx context.Context, address, path string, valid func(path string) bool) error {
	if valid(path) {
		return nil
	}
	if d.offline {
		return input.Errorf("there is no file %s, and no such data set in the cache while HF_HUB_OFFLINE is set; check the path, or unset that", d.value)
	}
	unlock, err := download.Lock(ctx, d.root+".lock", d.name)
	if err != nil {
		return err
	}
	defer unlock()
	if valid(path) { // the process that held the lock has fetched it
		return nil
	}
	err = d.client.Fetch(ctx, download.File{Label: d.name, URL: address, Token: d.token, Path: path})
	switch {
	case errors.Is(err, context.Canceled):
		return err
	case err != nil:
		return fmt.Errorf("there is no file %s. Taken as a data set's name: %w", d.value, d.explain("Parquet files", err))
	case !valid(path):
		err = fmt.Errorf("%s: the server sent something else in place of %s; check HF_ENDPOINT and any proxy, and that the data set has Parquet files", d.name, filepath.Base(path))
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// chooseSplit never guesses: training on a test split would go unnoticed.
func chooseSplit(name string, listed splits, selectors []string) (config, split string, err error) {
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
