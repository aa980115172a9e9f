// Package wire turns list and watch replies into objects.
//
// It works in two steps. Framing (listFramer, eventFramer) finds where each object's bytes
// begin and end, and knows no Go type. Decoding (objectDecoder) makes one pass over those bytes,
// and reads no reply. A [Frame] joins the two, and need not be decoded if its fingerprint is known.
//
// Whatever client-go decodes, this package decodes to an equal object, down to
// TypeMeta: a typed watch event has none, and a list item has what the server
// sent. Where the fast decoder rejects an object or cannot handle its Go type,
// client-go's decides. These are the differences:
//
//   - A reply that is not the expected list is an error. client-go takes most of
//     them for an empty list, which to a cache means that everything was deleted.
//   - One undecodable object does not spoil its list or stream.
//   - Beside a correct "kind" or "apiVersion", a key that differs from it only by
//     letter case is ignored. client-go lets it choose the type.
//   - Letter case also matters in a list of whole objects that is read for its
//     metadata. The metadata client reads that with encoding/json.
//   - The Status in an ERROR event need not name its kind.
//   - A watch that is read for its metadata may hold whole objects, as a list may.
//   - A list that is neither JSON nor protobuf is one frame, and has a frame's limit.
//   - A custom kind named Status or APIGroup is unstructured, like any other.
//   - Fields that are to be dropped need not be valid.
//
// JSON and protobuf are each read by a plan of offsets that is made once for each Go type, and
// needs no generated code. It writes through package layout. A plan looks strings up in a [Table],
// and by option each map, slice and pointer, whose bytes it then need not decode. The table is
// locked for one lookup at a time.
//
// No object shares memory with the reply, and no error quotes an object's values.
package wire
