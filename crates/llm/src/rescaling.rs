//! [`Rescaling`]: the size at which a server shows a picture to its model.
//!
//! Some models give positions in the pixels of the picture that they saw. If their server has rescaled it, those are
//! not the pixels that were sent. So such a model is sent a size that its servers leave alone.

/// Both families read a picture in squares of this many pixels, and spend one token on each.
const PATCH: f64 = 28.0;
/// The limits of Claude's older models, in pixels. The newer ones take these sizes unchanged too.
const CLAUDE_MAX_SIDE: f64 = 1568.0;
const CLAUDE_MAX_PIXELS: f64 = 1_100_000.0;
/// Ollama enlarges a picture to the first number of patches, and Qwen advises that for all servers. Ollama reduces a
/// picture to the second.
const QWEN_MIN_PATCHES: f64 = 1024.0;
const QWEN_MAX_PATCHES: f64 = 1280.0;

/// How the servers of a model that points in pixels rescale its pictures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rescaling {
    /// Large pictures are reduced.
    Claude,
    /// Pictures are enlarged or reduced, to whole patches.
    Qwen25,
}

impl Rescaling {
    /// The rule for a model of this name, or `None` if its positions do not depend on a picture's size.
    pub fn of_model(name: &str) -> Option<Self> {
        let name: String = name.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
        let families = [("claude", Self::Claude), ("qwen25vl", Self::Qwen25), ("qwen25omni", Self::Qwen25)];
        families.into_iter().find(|(family, _)| name.contains(family)).map(|(_, rule)| rule)
    }

    /// The nearest size that a server does not change.
    pub fn size_for(self, (width, height): (u32, u32)) -> (u32, u32) {
        let sides = [f64::from(width), f64::from(height)];
        let pixels = sides[0] * sides[1];
        let scaled = match self {
            Self::Claude => {
                let scale = (CLAUDE_MAX_PIXELS / pixels).sqrt().min(CLAUDE_MAX_SIDE / sides[0].max(sides[1]));
                sides.map(|side| (side * scale.min(1.0)).floor().max(1.0))
            }
            Self::Qwen25 => {
                let patches = pixels / (PATCH * PATCH);
                let scale = (patches.clamp(QWEN_MIN_PATCHES, QWEN_MAX_PATCHES) / patches).sqrt();
                // Round away from the nearer limit, so that rounding cannot cross it.
                let is_small = patches < QWEN_MIN_PATCHES.midpoint(QWEN_MAX_PATCHES);
                let round = if is_small { f64::ceil } else { f64::floor };
                sides.map(|side| round(side * scale / PATCH).max(1.0) * PATCH)
            }
        };
        scaled.map(|side| side as u32).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZES: [(u32, u32); 7] =
        [(64, 48), (448, 252), (640, 480), (1024, 1024), (1080, 1920), (4000, 1000), (7680, 4320)];

    #[test]
    fn qwen_gets_whole_patches_within_its_servers_limits() {
        for size in SIZES {
            let (width, height) = Rescaling::Qwen25.size_for(size);
            assert_eq!((width % 28, height % 28), (0, 0));
            assert!((1024..=1280).contains(&(width / 28 * height / 28)), "{size:?}");
            assert_eq!(Rescaling::Qwen25.size_for((width, height)), (width, height));
        }
    }

    #[test]
    fn claude_gets_no_more_tokens_than_it_takes_and_small_pictures_as_they_are() {
        for size in SIZES {
            let (width, height) = Rescaling::Claude.size_for(size);
            assert!(width.max(height) <= 1568 && width.div_ceil(28) * height.div_ceil(28) <= 1568, "{size:?}");
            assert_eq!((width, height) == size, size.0.max(size.1) <= 1024);
        }
    }
}
