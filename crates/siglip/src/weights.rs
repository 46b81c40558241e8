//! [`Weights`] reads a safetensors file one tensor at a time, so that loading takes no more memory than the model.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use half::{bf16, f16};
use ndarray::{Array1, Array2};
use safetensors::tensor::{Dtype, Metadata};

/// An open file of tensors.
pub struct Weights {
    file: File,
    index: Metadata,
    /// Where in the file the index ends and the tensors begin.
    data_start: u64,
}

impl Weights {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let mut file = File::open(path)?;
        let mut index_length = [0; 8];
        file.read_exact(&mut index_length)?;
        let index_length = u64::from_le_bytes(index_length);
        let index: Metadata = serde_json::from_reader(std::io::BufReader::new((&file).take(index_length)))?;
        let data_start = index_length.saturating_add(8);
        ensure!(file.metadata()?.len() >= data_start.saturating_add(index.data_len() as u64), "its file is cut off");
        Ok(Self { file, index, data_start })
    }

    /// A tensor that has this many values.
    pub fn vector(&self, name: &str, length: usize) -> anyhow::Result<Array1<f32>> {
        let values = self.values(name)?;
        ensure!(values.len() == length, "{name} has {} values, and not {length}", values.len());
        Ok(values.into())
    }

    /// A tensor as rows of this length.
    pub fn matrix(&self, name: &str, columns: usize) -> anyhow::Result<Array2<f32>> {
        let values = self.values(name)?;
        let rows = values.len().checked_div(columns).unwrap_or(0).max(1);
        Array2::from_shape_vec((rows, columns), values).with_context(|| format!("{name} has no rows of {columns}"))
    }

    fn values(&self, name: &str) -> anyhow::Result<Vec<f32>> {
        let tensor = self.index.info(name).with_context(|| format!("it has no {name}"))?;
        let (start, end) = tensor.data_offsets;
        let mut bytes = vec![0; end - start];
        self.file.read_exact_at(&mut bytes, self.data_start + start as u64)?;
        Ok(match tensor.dtype {
            Dtype::F32 => bytes.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value)).collect(),
            Dtype::F16 => bytes.as_chunks().0.iter().map(|&value| f16::from_le_bytes(value).into()).collect(),
            Dtype::BF16 => bytes.as_chunks().0.iter().map(|&value| bf16::from_le_bytes(value).into()).collect(),
            other => bail!("{name} holds {other:?}, and not floats"),
        })
    }
}
