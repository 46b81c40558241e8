//! The parts of a transformer: an [`Encoder`] is a stack of blocks, each with an [`Attention`] and a [`Perceptron`].
//!
//! Every part takes a matrix with a row for each token, and returns another.

use anyhow::ensure;
use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, Axis, s};

use crate::TowerConfig;
use crate::weights::Weights;

/// Multiplies by a matrix, and adds a bias.
pub struct Linear {
    /// A row for each output.
    weight: Array2<f32>,
    bias: Array1<f32>,
}

/// Gives each token a mean of zero and a variance of one, and then scales and shifts it.
pub struct LayerNorm {
    scale: Array1<f32>,
    shift: Array1<f32>,
    epsilon: f32,
}

/// Two linear layers with a GELU between them.
pub struct Perceptron(Linear, Linear);

/// Attention with several heads, and no mask.
pub struct Attention {
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    head_width: usize,
}

/// All blocks of a tower, and the norm after them.
pub struct Encoder {
    blocks: Vec<EncoderBlock>,
    final_norm: LayerNorm,
}

struct EncoderBlock {
    attention_norm: LayerNorm,
    attention: Attention,
    perceptron_norm: LayerNorm,
    perceptron: Perceptron,
}

impl Linear {
    pub fn load(weights: &Weights, name: &str, inputs: usize) -> anyhow::Result<Self> {
        let weight = weights.matrix(&format!("{name}.weight"), inputs)?;
        Ok(Self { bias: weights.vector(&format!("{name}.bias"), weight.nrows())?, weight })
    }

    /// Nearly all of the model's time is spent here, so each thread computes a share of the outputs.
    pub fn apply(&self, tokens: &Array2<f32>) -> Array2<f32> {
        let mut outputs = Array2::zeros((tokens.nrows(), self.bias.len())) + &self.bias;
        let share = self.bias.len().div_ceil(rayon_core::current_num_threads());
        let shares = outputs.axis_chunks_iter_mut(Axis(1), share).zip(self.weight.axis_chunks_iter(Axis(0), share));
        rayon_core::scope(|scope| {
            for (mut outputs, weight) in shares {
                scope.spawn(move |_| general_mat_mul(1.0, tokens, &weight.t(), 1.0, &mut outputs));
            }
        });
        outputs
    }
}

impl LayerNorm {
    pub fn load(weights: &Weights, name: &str, config: &TowerConfig) -> anyhow::Result<Self> {
        let vector = |part| weights.vector(&format!("{name}.{part}"), config.hidden_size);
        Ok(Self { scale: vector("weight")?, shift: vector("bias")?, epsilon: config.layer_norm_eps })
    }

    pub fn apply(&self, tokens: &Array2<f32>) -> Array2<f32> {
        let mut normed = tokens.clone();
        for mut token in normed.rows_mut() {
            let count = token.len() as f32;
            token -= token.sum() / count;
            token *= (token.dot(&token) / count + self.epsilon).sqrt().recip();
        }
        normed * &self.scale + &self.shift
    }
}

impl Perceptron {
    pub fn load(weights: &Weights, name: &str, width: usize) -> anyhow::Result<Self> {
        let first = Linear::load(weights, &format!("{name}.fc1"), width)?;
        let second = Linear::load(weights, &format!("{name}.fc2"), first.bias.len())?;
        Ok(Self(first, second))
    }

    pub fn apply(&self, tokens: &Array2<f32>) -> Array2<f32> {
        self.1.apply(&self.0.apply(tokens).mapv_into(gelu))
    }
}

impl Attention {
    fn load(weights: &Weights, name: &str, config: &TowerConfig) -> anyhow::Result<Self> {
        let linear = |part| Linear::load(weights, &format!("{name}.{part}"), config.hidden_size);
        Self::new([linear("q_proj")?, linear("k_proj")?, linear("v_proj")?, linear("out_proj")?], config)
    }

    /// Loads a layer whose query, key and value weights are stacked in one tensor.
    pub fn load_packed(weights: &Weights, name: &str, config: &TowerConfig) -> anyhow::Result<Self> {
        let width = config.hidden_size;
        let weight = weights.vector(&format!("{name}.in_proj_weight"), 3 * width * width)?;
        let weight = weight.into_shape_with_order((3, width, width))?;
        let bias = weights.vector(&format!("{name}.in_proj_bias"), 3 * width)?.into_shape_with_order((3, width))?;
        let part =
            |index| Linear { weight: weight.index_axis(Axis(0), index).to_owned(), bias: bias.row(index).to_owned() };
        Self::new([part(0), part(1), part(2), Linear::load(weights, &format!("{name}.out_proj"), width)?], config)
    }

    fn new([query, key, value, output]: [Linear; 4], config: &TowerConfig) -> anyhow::Result<Self> {
        let (width, heads) = (config.hidden_size, config.num_attention_heads);
        ensure!(width.is_multiple_of(heads), "{heads} heads cannot share a width of {width}");
        Ok(Self { query, key, value, output, head_width: width / heads })
    }

    /// For each row of `asking`, a mix of the `tokens` that it attends to.
    pub fn apply(&self, asking: &Array2<f32>, tokens: &Array2<f32>) -> Array2<f32> {
        let queries = self.query.apply(asking) / (self.head_width as f32).sqrt();
        let (keys, values) = (self.key.apply(tokens), self.value.apply(tokens));
        let mut mixed = Array2::zeros(queries.dim());
        for start in (0..queries.ncols()).step_by(self.head_width) {
            let head = s![.., start..start + self.head_width];
            let shares = softmax(queries.slice(head).dot(&keys.slice(head).t()));
            mixed.slice_mut(head).assign(&shares.dot(&values.slice(head)));
        }
        self.output.apply(&mixed)
    }
}

impl Encoder {
    pub fn load(weights: &Weights, tower: &str, final_norm: &str, config: &TowerConfig) -> anyhow::Result<Self> {
        let load_block = |number| {
            let name = |part| format!("{tower}.encoder.layers.{number}.{part}");
            anyhow::Ok(EncoderBlock {
                attention_norm: LayerNorm::load(weights, &name("layer_norm1"), config)?,
                attention: Attention::load(weights, &name("self_attn"), config)?,
                perceptron_norm: LayerNorm::load(weights, &name("layer_norm2"), config)?,
                perceptron: Perceptron::load(weights, &name("mlp"), config.hidden_size)?,
            })
        };
        let blocks = (0..config.num_hidden_layers).map(load_block).collect::<Result<_, _>>()?;
        Ok(Self { blocks, final_norm: LayerNorm::load(weights, &format!("{tower}.{final_norm}"), config)? })
    }

    pub fn apply(&self, mut tokens: Array2<f32>) -> Array2<f32> {
        for block in &self.blocks {
            let normed = block.attention_norm.apply(&tokens);
            tokens += &block.attention.apply(&normed, &normed);
            tokens += &block.perceptron.apply(&block.perceptron_norm.apply(&tokens));
        }
        self.final_norm.apply(&tokens)
    }
}

/// Turns each row of scores into shares that add up to one.
fn softmax(mut scores: Array2<f32>) -> Array2<f32> {
    for mut row in scores.rows_mut() {
        let highest = row.fold(f32::MIN, |highest, &score| highest.max(score));
        row.mapv_inplace(|score| (score - highest).exp());
        row /= row.sum();
    }
    scores
}

/// The approximation of GELU with `tanh`, which the model was trained with. It is written with `exp`, which is faster.
fn gelu(x: f32) -> f32 {
    let inner = (2.0 / std::f32::consts::PI).sqrt() * (x + 0.044_715 * x * x * x);
    x / (1.0 + (-2.0 * inner).exp())
}
