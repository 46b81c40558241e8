//! An [`Embedding`] is the vector that an image-text model gives for a picture or a text. Only its direction matters.

/// A vector that is quantised to one byte per component. It ranks as well as the floats do, in a quarter of the room.
#[derive(Debug, Clone)]
pub struct Embedding {
    components: Box<[i8]>,
    length: f32,
}

impl Embedding {
    /// Quantises a vector, scaling its largest component to ±127.
    pub fn new(vector: &[f32]) -> Self {
        let largest = vector.iter().fold(f32::MIN_POSITIVE, |largest, component| component.abs().max(largest));
        Self::of(vector.iter().map(|component| (component / largest * 127.0).round() as i8).collect())
    }

    /// Reads what [`Self::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::of(bytes.iter().map(|byte| byte.cast_signed()).collect())
    }

    /// The components, as they are stored.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.components.iter().map(|component| component.cast_unsigned()).collect()
    }

    /// The cosine similarity of two embeddings, from -1 to 1.
    pub fn similarity(&self, other: &Self) -> f32 {
        dot(&self.components, &other.components) / (self.length * other.length)
    }

    fn of(components: Box<[i8]>) -> Self {
        Self { length: dot(&components, &components).sqrt().max(1.0), components }
    }
}

/// The sum cannot overflow below 131,072 components.
/// `wrapping_add` skips the overflow check, so the loop can be vectorised.
fn dot(a: &[i8], b: &[i8]) -> f32 {
    a.iter().zip(b).fold(0, |sum: i32, (&a, &b)| sum.wrapping_add(i32::from(a) * i32::from(b))) as f32
}
