package compact

import (
	"fmt"
	"reflect"
	"sync"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/safeinformer/safeinformer/internal/layout"
)

// form is how a value is laid out in memory.
type form uint8

const (
	// Booleans and numbers are only their bits.
	form8 form = iota
	form16
	form32
	form64
	formString
	formTime
	// formStruct is an array too.
	formStruct

	// The first word of each form from here on is nil only if the value is zero.

	// formHandle is a unique.Handle[string], which a FieldsV1 is from apimachinery v0.38.
	formHandle
	formBytes
	formPointer
	formSlice
	// These three maps have keys of any string type, and need no reflection.
	formStringMap
	formQuantityMap
	formJSONMap
	formMap
	// formJSON is an any. Only what a JSON decoder puts in one can be flattened.
	formJSON
	// formInterface has methods. It can be flattened only if it is nil.
	formInterface
)

// plan says how to flatten the values of one Go type. It never changes.
type plan struct {
	form   form
	goType layout.Type
	// elem is for pointers, slices and maps, and key for maps.
	key, elem *plan
	// fields are a struct's, with those of the structs and arrays inside it in their place.
	fields []field
}

type field struct {
	offset uintptr
	form   form // the plan's, which saves following the pointer for a field that is zero
	plan   *plan
}

var (
	timeType     = reflect.TypeFor[time.Time]()
	handleType   = reflect.TypeFor[unique.Handle[string]]()
	quantityType = reflect.TypeFor[resource.Quantity]()
	// digitsType is the one unexported pointer that is known to be only data: that to a large Quantity's digits.
	digitsType = reflect.TypeOf(new(resource.Quantity).AsDec())
	anyType    = reflect.TypeFor[any]()
)

// plans has one for each type that has been met. Kinds share those of their common parts.
var plans = struct {
	sync.Mutex
	byType map[reflect.Type]*plan
}{byType: map[reflect.Type]*plan{}}

// planOf fails unless a copy of a t, field by field, is as good as the original.
func planOf(t reflect.Type) (*plan, error) {
	if err := prove(t, t.Name(), false, sets.Set[visit]{}); err != nil {
		return nil, err
	}
	plans.Lock()
	defer plans.Unlock()
	return planOfLocked(t), nil
}

type visit struct {
	goType reflect.Type
	hidden bool
}

// prove refuses what is not data, and pointers in unexported fields: only their own package
// knows whether it matters which address they hold. hidden says that t is inside such a field.
func prove(t reflect.Type, path string, hidden bool, seen sets.Set[visit]) error {
	if t == timeType || t == handleType || seen.Has(visit{t, hidden}) {
		return nil
	}
	seen.Insert(visit{t, hidden})
	switch t.Kind() {
	case reflect.Func, reflect.Chan, reflect.UnsafePointer, reflect.Uintptr, reflect.Complex64, reflect.Complex128:
		return fmt.Errorf("%s is a %v", path, t.Kind())
	case reflect.Pointer:
		if hidden && t != digitsType {
			return fmt.Errorf("%s is an unexported pointer", path)
		}
		return prove(t.Elem(), path, hidden, seen)
	case reflect.Map:
		if err := prove(t.Key(), path, true, seen); err != nil {
			return err
		}
		return prove(t.Elem(), path, hidden, seen)
	case reflect.Slice, reflect.Array:
		return prove(t.Elem(), path, hidden, seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if f.Type.Kind() == reflect.Pointer && f.Tag.Get("json") == "-" {
				// A transform may point it at state of the program's, which a deep copy shares and others write to.
				return fmt.Errorf(`%s.%s is a pointer with the tag json:"-"`, path, f.Name)
			}
			promotes := f.Anonymous && f.Type.Kind() == reflect.Struct
			if err := prove(f.Type, path+"."+f.Name, hidden || !f.IsExported() && !promotes, seen); err != nil {
				return err
			}
		}
	default:
	}
	return nil
}

func planOfLocked(t reflect.Type) *plan {
	if known := plans.byType[t]; known != nil {
		return known
	}
	p := &plan{form: formOf(t), goType: layout.TypeOf(t)}
	plans.byType[t] = p // The type may lead back to itself.
	switch p.form {
	case formStruct:
		p.fields = appendFieldsLocked(nil, t, 0)
	case formMap, formQuantityMap:
		p.key, p.elem = planOfLocked(t.Key()), planOfLocked(t.Elem())
	case formPointer, formSlice:
		p.elem = planOfLocked(t.Elem())
	default:
	}
	return p
}

func appendFieldsLocked(fields []field, t reflect.Type, offset uintptr) []field {
	switch form := formOf(t); {
	case form != formStruct:
		return append(fields, field{offset, form, planOfLocked(t)})
	case t.Kind() == reflect.Array:
		for i := range uintptr(t.Len()) {
			fields = appendFieldsLocked(fields, t.Elem(), offset+i*t.Elem().Size())
		}
	default:
		for f := range t.Fields() {
			fields = appendFieldsLocked(fields, f.Type, offset+f.Offset)
		}
	}
	return fields
}

func formOf(t reflect.Type) form {
	switch kind := t.Kind(); {
	case t == timeType:
		return formTime
	case t == handleType:
		return formHandle
	case kind == reflect.Struct, kind == reflect.Array:
		return formStruct
	case kind == reflect.String:
		return formString
	case kind == reflect.Pointer:
		return formPointer
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return formBytes
	case kind == reflect.Slice:
		return formSlice
	case kind == reflect.Map:
		return formOfMap(t)
	case kind == reflect.Interface && t.NumMethod() == 0:
		return formJSON
	case kind == reflect.Interface:
		return formInterface
	default:
		return [...]form{1: form8, 2: form16, 4: form32, 8: form64}[t.Size()]
	}
}

// formOfMap relies on a map's layout and hash being those of the underlying types of its keys and values.
func formOfMap(t reflect.Type) form {
	switch elem := t.Elem(); {
	case t.Key().Kind() != reflect.String:
		return formMap
	case elem.Kind() == reflect.String:
		return formStringMap
	case elem == quantityType:
		return formQuantityMap
	case elem == anyType:
		return formJSONMap
	default:
		return formMap
	}
}
