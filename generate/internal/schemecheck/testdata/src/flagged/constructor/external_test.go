package constructor_test

import (
	"flagged/constructor"
	"testing"
)

func TestFromOutside(*testing.T) {
	constructor.New() // want `constructor.New writes .* in a test`
}
