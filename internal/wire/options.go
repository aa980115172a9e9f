package wire

import (
	"os"
	"strconv"
	"sync"

	"k8s.io/klog/v2"
)

// Options change what is decoded.
type Options struct {
	// DropManagedFields leaves out metadata.managedFields.
	DropManagedFields bool
	// Keep, unless it is nil, leaves out all other fields. A bookmark keeps its own.
	Keep *Fields
	// Share says what objects may have in common.
	Share Sharing
	// Table may be nil, and the decoder then has its own.
	Table *Table
}

// Sharing says what objects may have in common.
type Sharing int

// Each level includes those before it.
const (
	// ShareNothing is for objects that are soon dropped, so that to look their strings up would be a waste.
	ShareNothing Sharing = iota - 1
	// ShareStrings is always safe.
	ShareStrings
	// ShareManagedFields adds the bytes of each FieldsV1.
	ShareManagedFields
	// ShareParts adds maps, slices and what pointers point to.
	ShareParts
)

// stockVariable names the environment variable that leaves every object to client-go's decoders.
const stockVariable = "SAFEINFORMER_STOCK_DECODERS"

var warnOfStockVariable sync.Once

// WantsStockDecoders reports whether the environment turns off every decoder and encoder of ours.
func WantsStockDecoders() bool {
	value := os.Getenv(stockVariable)
	stock, err := strconv.ParseBool(value)
	if err != nil && value != "" {
		// Whoever sets it suspects our decoders, and most likely means to turn them off.
		warnOfStockVariable.Do(func() {
			klog.Background().Info("Warning: an environment variable is neither true nor false, and is taken for true", "name", stockVariable, "value", value)
		})
		return true
	}
	return stock
}
