<!-- Metres, with x along the aisle. Group 1 is what the map holds; group 2 comes and goes. -->
<mujoco model="warehouse">
  <statistic extent="10"/>
  <visual>
    <!-- Multisampling would shift the depth image against the colour image. -->
    <quality offsamples="0" shadowsize="0" numslices="20" numstacks="8"/>
    <map znear="0.01" zfar="3"/>
    <headlight ambient="0.55 0.55 0.55" diffuse="0.3 0.3 0.3" specular="0 0 0"/>
  </visual>

  <default>
    <geom type="box" group="1" contype="0" conaffinity="0"/>
    <default class="wall"><geom rgba="0.86 0.86 0.84 1"/></default>
    <default class="steel"><geom rgba="0.3 0.32 0.35 1"/></default>
    <default class="carton"><geom size="0.3 0.3 0.22" rgba="0.74 0.62 0.45 1"/></default>
  </default>

  <asset>
    <texture type="skybox" builtin="flat" rgb1="0.93 0.93 0.93" rgb2="0.93 0.93 0.93" width="8" height="8"/>
    <texture name="sign" type="2d" file="sign.png"/>
    <material name="sign" texture="sign" emission="0.5"/>
  </asset>

  <worldbody>
    <light directional="true" dir="0.3 -0.4 -1" diffuse="0.45 0.45 0.45" specular="0 0 0" castshadow="false"/>
    <geom name="floor" pos="0 0 -0.05" size="6 4 0.05" rgba="0.56 0.57 0.58 1"/>
    <geom pos="0 1.3 0" size="5.9 0.04 0.002" rgba="0.95 0.95 0.95 1"/>
    <geom pos="0 -1.3 0" size="5.9 0.04 0.002" rgba="0.95 0.95 0.95 1"/>
    <geom class="wall" name="east_wall" pos="6 0 1.5" size="0.1 4 1.5"/>
    <geom class="wall" name="west_wall" pos="-6 0 1.5" size="0.1 4 1.5"/>
    <geom class="wall" name="north_wall" pos="0 4 1.5" size="6 0.1 1.5"/>
    <geom class="wall" name="south_wall" pos="0 -4 1.5" size="6 0.1 1.5"/>

    <frame pos="-3 -2 0">
      <replicate count="2" offset="0 4 0">
        <replicate count="4" offset="2 0 0">
          <geom class="steel" pos="0 0 0.1" size="1 0.4 0.1"/>
          <geom class="steel" pos="0 0 1" size="1 0.4 0.03"/>
          <geom class="steel" pos="0 0 1.8" size="1 0.4 0.03"/>
          <geom class="steel" pos="-0.97 0.37 0.9" size="0.03 0.03 0.9"/>
          <geom class="steel" pos="-0.97 -0.37 0.9" size="0.03 0.03 0.9"/>
          <geom class="steel" pos="0.97 0.37 0.9" size="0.03 0.03 0.9"/>
          <geom class="steel" pos="0.97 -0.37 0.9" size="0.03 0.03 0.9"/>
          <geom class="carton" pos="-0.45 0 0.42"/>
          <geom class="carton" pos="0.4 0 0.42"/>
          <geom class="carton" pos="0.1 0 1.25"/>
        </replicate>
      </replicate>
    </frame>

    <geom name="red_box" pos="3 0 0.4" size="0.4 0.45 0.4" euler="0 0 20" rgba="0.85 0.08 0.08 1"/>
    <body name="box" mocap="true" pos="-3 0 0">
      <geom name="blue_box" pos="0 0 0.4" size="0.4 0.45 0.4" euler="0 0 20" rgba="0.08 0.15 0.85 1"/>
    </body>
    <geom name="sign" type="plane" pos="5.89 0.9 1.7" size="0.16 0.08 1" xyaxes="0 -1 0 0 0 1" material="sign"/>

    <body name="worker" mocap="true" pos="0 3.2 0">
      <geom group="2" type="capsule" fromto="0 0.1 0.09 0 0.1 0.85" size="0.09" rgba="0.15 0.17 0.25 1"/>
      <geom group="2" type="capsule" fromto="0 -0.1 0.09 0 -0.1 0.85" size="0.09" rgba="0.15 0.17 0.25 1"/>
      <geom group="2" type="capsule" fromto="0 0.27 0.85 0 0.23 1.35" size="0.055" rgba="0.15 0.17 0.25 1"/>
      <geom group="2" type="capsule" fromto="0 -0.27 0.85 0 -0.23 1.35" size="0.055" rgba="0.15 0.17 0.25 1"/>
      <geom group="2" name="vest" type="capsule" fromto="0 0 0.98 0 0 1.28" size="0.2" rgba="0.35 0.95 0.1 1"/>
      <geom group="2" type="sphere" pos="0 0 1.6" size="0.12" rgba="0.8 0.62 0.5 1"/>
    </body>

    <body name="robot" mocap="true">
      <camera name="camera" pos="0.2 0 0.7" xyaxes="0 -1 0 0 0 1" fovy="50"/>
      <camera name="rear" pos="-0.25 0 0.6" xyaxes="0 1 0 0 0 1" fovy="50"/>
      <!-- Beside the rear camera and wider, so that its depth is not aligned. -->
      <camera name="rear_depth" pos="-0.25 0.08 0.6" xyaxes="0 1 0 0 0 1" fovy="62"/>
      <!-- It looks to the left, and lies on its side. -->
      <camera name="rolled" pos="0 0.2 0.8" xyaxes="0 0 1 -1 0 0" fovy="45"/>
      <site name="lidar" pos="0 0 1.0" rgba="0 0 0 0"/>
      <!-- It faces backwards, as on many real robots, so that ignoring TF gives wrong answers. -->
      <site name="laser" pos="0.1 0 0.15" euler="0 0 180" rgba="0 0 0 0"/>
    </body>
  </worldbody>
</mujoco>
