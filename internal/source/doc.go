// Package source has the ways to list and watch one collection. A [Source] makes single requests,
// and decides nothing: retries, paging and deadlines are its caller's.
//
// A REST source makes a real client's requests itself, and decodes them with package wire. Another
// calls a ListerWatcher, or the methods of a fake. A [LateResource] gives one for a kind that
// is not installed yet.
package source
