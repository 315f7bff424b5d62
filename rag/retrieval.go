package rag

import (
	"fullstep/internal/input"
	"fullstep/internal/settings"
	"fullstep/policy"
)

// Retrieval says where passages come from, and how many a trajectory may have.
type Retrieval struct {
	Index       string `free:"" placeholder:"DIR" help:"Search the index that the verb index wrote."`
	Retriever   string `free:"" placeholder:"URL" help:"Search a server with Search-R1's /retrieve, in place of an index. Its key, if any, is in FULLSTEP_RETRIEVER_KEY."`
	Passages    int    `min:"1" default:"3" help:"Passages that a search returns."`
	MaxSearches int    `min:"0" default:"6" help:"After this many searches the model must answer or abstain. A value tree has --depth instead."`
}

// DefaultRetrieval returns the command's defaults.
func DefaultRetrieval() Retrieval { return settings.Default[Retrieval]() }

// Retrieves reports whether a source of passages is named.
func (r Retrieval) Retrieves() bool { return r.Index+r.Retriever != "" }

// Environment is an open retriever, with the limits on its use.
type Environment struct {
	Retriever   Retriever
	Passages    int
	MaxSearches int
}

// Open opens the index, or connects to the server.
func (r Retrieval) Open(machine *policy.Machine) (Environment, error) {
	e := Environment{Passages: r.Passages, MaxSearches: r.MaxSearches}
	switch {
	case r.Index != "" && r.Retriever != "":
		return e, input.Errorf("--index and --retriever are both given; leave one out")
	case !r.Retrieves():
		return e, input.Errorf(`there is nothing to search; pass --index with the folder that "fullstep index" wrote, or --retriever`)
	}
	if err := settings.Check(&r); err != nil {
		return e, err
	}
	if r.Retriever != "" {
		client, err := machine.Connect("--retriever", r.Retriever, "FULLSTEP_RETRIEVER_KEY")
		e.Retriever = Remote{Client: client}
		return e, err
	}
	index, err := Open(r.Index)
	if err != nil {
		return e, err
	}
	e.Retriever = index
	return e, nil
}

// Fingerprint identifies an index by its passages.
func (e Environment) Fingerprint() policy.Fingerprint {
	if index, local := e.Retriever.(*Index); local {
		return policy.Fingerprint{"index": "passages " + index.Digest}
	}
	return policy.Fingerprint{"index": "a server"}
}

// Close releases an index's files.
func (e Environment) Close() {
	if index, local := e.Retriever.(*Index); local {
		_ = index.Close() // only read from
	}
}
