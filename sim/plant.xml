<!-- The warehouse, with equipment to inspect along its south wall. plant.py paints the dials, and moves what varies. -->
<mujoco model="plant">
  <include file="warehouse.xml"/>

  <default>
    <default class="face"><geom type="plane" size="0.11 0.11 1" xyaxes="-1 0 0 0 0 1"/></default>
    <default class="needle"><geom group="2" size="0.044 0.0018 0.001" pos="0.032 0 0" rgba="0.9 0 0 1"/></default>
    <default class="extinguisher"><geom group="2" type="capsule" size="0.05 0.1" rgba="0.85 0.05 0.05 1"/></default>
  </default>

  <asset>
    <texture name="boiler" type="2d" file="boiler.png"/>
    <texture name="pump" type="2d" file="pump.png"/>
    <texture name="gearbox" type="2d" file="gearbox.png"/>
    <material name="boiler" texture="boiler" emission="0.3"/>
    <material name="pump" texture="pump" emission="0.3"/>
    <material name="gearbox" texture="gearbox" emission="0.3"/>
  </asset>

  <worldbody>
    <geom class="steel" pos="-3 -3.88 0.6" size="0.4 0.02 0.4"/>
    <geom class="face" name="boiler" pos="-2.85 -3.85 0.75" material="boiler"/>
    <body name="boiler_needle" mocap="true"><geom class="needle"/></body>
    <geom name="lamp" type="sphere" pos="-3.2 -3.85 0.75" size="0.04" rgba="0.2 0.2 0.2 1"/>
    <body name="carton" mocap="true"><geom group="2" size="0.17 0.04 0.17" rgba="0.74 0.62 0.45 1"/></body>

    <geom class="steel" pos="-1 -3.88 0.6" size="0.45 0.02 0.4"/>
    <geom class="face" name="pump" pos="-0.8 -3.85 0.8" material="pump"/>
    <body name="pump_needle" mocap="true"><geom class="needle"/></body>
    <geom type="cylinder" pos="-1.28 -3.84 0.6" size="0.08 0.015" euler="90 0 0" rgba="0.75 0.75 0.78 1"/>
    <geom type="cylinder" pos="-1.06 -3.84 0.6" size="0.05 0.015" euler="90 0 0" rgba="0.75 0.75 0.78 1"/>
    <geom pos="-1.17 -3.84 0.665" size="0.11 0.012 0.006" euler="0 8 0" rgba="0.05 0.05 0.05 1"/>
    <geom pos="-1.17 -3.84 0.535" size="0.11 0.012 0.006" euler="0 -8 0" rgba="0.05 0.05 0.05 1"/>
    <body name="guard" mocap="true"><geom group="2" size="0.2 0.01 0.1" rgba="0.95 0.8 0.05 1"/></body>

    <!-- This dial is turned by 30 degrees. -->
    <geom class="steel" pos="1 -3.88 0.6" size="0.3 0.02 0.4"/>
    <geom class="face" name="gearbox" pos="1 -3.78 0.7" xyaxes="-0.866 0.5 0 0 0 1" material="gearbox"/>
    <body name="gearbox_needle" mocap="true"><geom class="needle"/></body>

    <geom class="extinguisher" pos="2.85 -3.84 0.68"/>
    <geom class="extinguisher" pos="3.15 -3.84 0.68"/>
    <geom type="cylinder" pos="2.85 -3.84 0.85" size="0.015 0.03" rgba="0.05 0.05 0.05 1"/>
    <geom type="cylinder" pos="3.15 -3.84 0.85" size="0.015 0.03" rgba="0.05 0.05 0.05 1"/>
    <geom pos="2.88 -3.84 0.88" size="0.045 0.01 0.008" rgba="0.05 0.05 0.05 1"/>
    <geom pos="3.18 -3.84 0.88" size="0.045 0.01 0.008" rgba="0.05 0.05 0.05 1"/>
  </worldbody>
</mujoco>
