// Package metrics exports the status of factories and electors to Prometheus.
//
// Every series of [NewCollector] has the label factory, and all but the first also have resource:
//
//	safeinformer_factory_ready                            1 while the factory is ready
//	safeinformer_informer_ready                           1 while the informer is
//	safeinformer_informer_state{state}                    1 for its state, 0 for the others
//	safeinformer_informer_objects                         objects in its store
//	safeinformer_informer_encoded_objects                 those that a controller-runtime cache holds encoded
//	safeinformer_informer_encoded_bytes                   what those take at rest
//	safeinformer_informer_set_aside_objects               objects that it cannot decode or transform
//	safeinformer_informer_streams                         its streams, one for each namespace
//	safeinformer_informer_failing_streams                 those whose last request failed
//	safeinformer_informer_last_contact_timestamp_seconds  of the stream that has been silent longest
//	safeinformer_informer_relists_total                   lists since the first sync
//	safeinformer_informer_failed_requests_total{fault}    lists, watches and freshness proofs that failed
//	safeinformer_informer_handlers                        its handlers
//	safeinformer_informer_handler_backlog                 calls waiting for the one that is furthest behind
//
// No label holds a namespace, a handler or an error, so there is a fixed number of
// series for each informer.
//
// Every series of [NewElectionCollector] has the labels elector and lease:
//
//	safeinformer_election_leading                   1 during a term
//	safeinformer_election_state{state}              1 for the elector's state, 0 for the others
//	safeinformer_election_terms_total               terms that this replica has begun
//	safeinformer_election_last_renewal_age_seconds  since it renewed the lease, or saw that another had
//	safeinformer_election_lease_duration_seconds    how long a renewal lasts
//
// The module has alert rules and a dashboard for these in docs/monitoring.
package metrics
