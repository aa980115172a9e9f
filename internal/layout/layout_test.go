package layout

import (
	"reflect"
	"runtime"
	"strings"
	"testing"
)

type name string

type element struct {
	Flag bool
	Name name
}

type whole struct {
	Number   int32
	Pointer  *element
	Elements []element
	Empty    []element
	Nil      []element
	Labels   map[string]string
}

func fieldOf[T any](p Pointer, name string) Pointer {
	field, _ := reflect.TypeFor[T]().FieldByName(name)
	return p.Field(field.Offset)
}

func TestValueBuiltByOffsetsSurvivesCollection(t *testing.T) {
	wholeType, elementType, sliceType := TypeOf(reflect.TypeFor[whole]()), TypeOf(reflect.TypeFor[element]()), TypeOf(reflect.TypeFor[[]element]())
	p := wholeType.New()
	Store[int32](fieldOf[whole](p, "Number"), -7)
	Store(fieldOf[whole](p, "Labels"), map[string]string{"a": "b"})
	fieldOf[whole](p, "Pointer").SetTarget(elementType.New())
	Store(fieldOf[element](fieldOf[whole](p, "Pointer").Target(), "Flag"), true)
	sliceType.MakeSlice(fieldOf[whole](p, "Empty"), 0)
	first := sliceType.MakeSlice(fieldOf[whole](p, "Elements"), 3)
	for i := range 3 {
		Store(fieldOf[element](first.Index(i, elementType.Size()), "Name"), strings.Repeat("x", 20*i))
	}
	runtime.GC()

	want := &whole{
		Number: -7, Pointer: &element{Flag: true}, Empty: []element{}, Labels: map[string]string{"a": "b"},
		Elements: []element{{}, {Name: name(strings.Repeat("x", 20))}, {Name: name(strings.Repeat("x", 40))}},
	}
	got := wholeType.Interface(p).(*whole)
	if !reflect.DeepEqual(got, want) || cap(got.Elements) != 3 || cap(got.Empty) != 0 {
		t.Errorf("got %+v with capacities %d and %d, want %+v with none to spare", got, cap(got.Elements), cap(got.Empty), want)
	}
	if OfInterface(got) != p || Of(got) != p || OfValue(wholeType.Value(p)) != p || As[whole](p) != got {
		t.Error("a conversion changed the address")
	}
	for field, want := range map[string]int{"Elements": 3, "Empty": 0, "Nil": 0} {
		if first, length := fieldOf[whole](p, field).Slice(); length != want || first.IsNil() != (field == "Nil") {
			t.Errorf("%s has length %d, and nil is %t", field, length, first.IsNil())
		}
	}
}

func TestMakeSliceLeavesTheFormerElements(t *testing.T) {
	sliceType, former := TypeOf(reflect.TypeFor[[]int]()), []int{1, 2, 3}
	slice := former[:1]
	Store(sliceType.MakeSlice(Of(&slice), 2), 9)
	if !reflect.DeepEqual(slice, []int{9, 0}) || !reflect.DeepEqual(former, []int{1, 2, 3}) {
		t.Errorf("the new slice is %v, and the former %v", slice, former)
	}
}

func TestAllocations(t *testing.T) {
	sliceType, p := TypeOf(reflect.TypeFor[[]element]()), Of(new([]element))
	if got := testing.AllocsPerRun(10, func() {
		sliceType.MakeSlice(p, 5)
		sliceType.Value(p).Index(4).SetZero()
	}); got != 1 {
		t.Errorf("got %v allocations, want 1", got)
	}
}

func TestStringsAndBoxesAreNotCopied(t *testing.T) {
	data := []byte("text")
	text := String(data)
	if StringData(text) != &data[0] || &Bytes(text)[0] != &data[0] || StringAt(&data[0], 4) != "text" || String(nil) != "" {
		t.Error("a string is not over its bytes")
	}
	if got := WithData("", OfInterface(text)); got != "text" {
		t.Errorf("got %q from the box", got)
	}
}
