//! A limit on the work of validating one answer.
//!
//! A small schema can make validation take exponential time and memory, and a running validation
//! cannot be cancelled from outside. So the validator reads the answer through [`Metered`], which
//! counts each access, and unwinds out of the validator when the [`WorkLimit`] is reached.

use std::borrow::Cow;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, Node, NodeIdentity, Object, SerdeJson};
use serde_json::{Map, Number, Value};

use crate::blocking::off_thread;

/// The largest answer has some 30,000 values. This allows dozens of accesses to each.
const MAX_ACCESSES: usize = 1_000_000;
/// A single access can be slow, such as when a pattern is matched against a long string.
const MAX_TIME: Duration = Duration::from_secs(1);
/// The library recurses for each `$ref`, and even a schema of the permitted size can chain hundreds of them.
const STACK_BYTES: usize = 64 << 20;
/// An error holds on to memory, so making one counts as this many accesses.
const ERROR_COST: usize = 100;

/// What the validation on this thread may still use.
#[derive(Clone, Copy)]
struct WorkLimit {
    accesses_left: usize,
    deadline: Instant,
    stack_start: usize,
}

thread_local! {
    static BUDGET: Cell<Option<WorkLimit>> = const { Cell::new(None) };
}

/// The payload with which we unwind out of the validator.
struct BudgetSpent;

/// Compiles or validates on a thread with a large stack.
pub async fn with_large_stack<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    off_thread(move || {
        let thread = std::thread::Builder::new().name("schema".into()).stack_size(STACK_BYTES).spawn(work);
        thread.expect("a thread can be started").join().unwrap_or_else(|panic| resume_unwind(panic))
    })
    .await
}

/// Runs a validation of [`Metered`] values, inside [`with_large_stack`]. It returns `None` if that takes too much work.
pub fn within_budget<T>(validate: impl FnOnce() -> T) -> Option<T> {
    BUDGET.set(Some(WorkLimit {
        accesses_left: MAX_ACCESSES,
        deadline: Instant::now() + MAX_TIME,
        stack_start: stack_position(),
    }));
    let outcome = catch_unwind(AssertUnwindSafe(validate));
    BUDGET.set(None);
    match outcome {
        Ok(value) => Some(value),
        Err(payload) if payload.is::<BudgetSpent>() => None,
        Err(panic) => resume_unwind(panic),
    }
}

/// Counts accesses, and unwinds to [`within_budget`] if any limit is passed.
fn spend(accesses: usize) {
    let Some(budget) = BUDGET.get() else { return };
    let is_too_deep = budget.stack_start.abs_diff(stack_position()) > STACK_BYTES / 4;
    if budget.accesses_left < accesses || is_too_deep || Instant::now() > budget.deadline {
        // Unlike `panic!`, this prints nothing.
        resume_unwind(Box::new(BudgetSpent));
    }
    BUDGET.set(Some(WorkLimit { accesses_left: budget.accesses_left - accesses, ..budget }));
}

fn stack_position() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

/// Tells the validator to use [`Metered`] as its representation of JSON.
pub struct MeteredJson;

/// A part of an answer. Each access to it is counted.
pub struct Metered<'a, T: ?Sized = Value>(pub &'a T);

impl Clone for Metered<'_> {
    fn clone(&self) -> Self {
        Self(self.0)
    }
}

impl<'a> Metered<'a> {
    fn access(&self) -> &'a Value {
        spend(1);
        self.0
    }
}

impl Json for MeteredJson {
    type Node<'a> = Metered<'a>;
    type PreparedKey = String;
    type StringBuffer = ();

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), string: &str, f: impl FnOnce(Metered<'_>) -> T) -> T {
        f(Metered(&string.into()))
    }
}

impl<'a> Node<'a, MeteredJson> for Metered<'a> {
    type Object = Metered<'a, Map<String, Value>>;
    type Array = Metered<'a, [Value]>;
    type Number = &'a Number;

    fn as_object(&self) -> Option<Self::Object> {
        self.access().as_object().map(Metered)
    }

    fn as_array(&self) -> Option<Self::Array> {
        self.access().as_array().map(|items| Metered(items.as_slice()))
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.access().as_str().map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<&'a Number> {
        self.access().as_number()
    }

    fn as_boolean(&self) -> Option<bool> {
        self.access().as_bool()
    }

    fn is_null(&self) -> bool {
        self.access().is_null()
    }

    fn json_type(&self) -> JsonType {
        Node::<SerdeJson>::json_type(&self.access())
    }

    fn equals_value(&self, expected: &Value) -> bool {
        jsonschema::json::cmp::equal(self.access(), expected)
    }

    /// The validator asks for the whole value to put it in an error.
    fn to_value(&self) -> Cow<'a, Value> {
        spend(ERROR_COST);
        Cow::Borrowed(self.0)
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Node::<SerdeJson>::identity(&self.access())
    }
}

impl<'a> Object<'a, MeteredJson> for Metered<'a, Map<String, Value>> {
    type Node = Metered<'a>;
    type MemberName = &'a str;
    type MembersIter = Box<dyn Iterator<Item = (&'a str, Metered<'a>)> + 'a>;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn get(&self, key: &String) -> Option<Metered<'a>> {
        self.0.get(key).map(Metered)
    }

    fn members(&self) -> Self::MembersIter {
        Box::new(self.0.iter().map(|(name, value)| (name.as_str(), Metered(value))))
    }
}

impl<'a> Array<'a, MeteredJson> for Metered<'a, [Value]> {
    type Node = Metered<'a>;
    type ElementsIter = std::iter::Map<std::slice::Iter<'a, Value>, fn(&'a Value) -> Metered<'a>>;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn elements(&self) -> Self::ElementsIter {
        self.0.iter().map(Metered)
    }

    fn is_unique(&self) -> bool {
        spend(self.0.len());
        Array::<SerdeJson>::is_unique(&self.0)
    }
}
