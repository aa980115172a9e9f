package constructor_test

import (
	"cases/constructor"
	"cases/operator/controller"
	"testing"
)

func TestFromOutside(*testing.T) {
	constructor.New()
	controller.Add(nil)
}
